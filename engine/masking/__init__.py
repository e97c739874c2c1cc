"""Keeps secret values out of what goes to a model, a log or an export."""

import re
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, structs

from engine.masking import values
from engine.masking.files import SecretFiles
from engine.masking.values import Secret

T = TypeVar("T")

_MASK = re.compile(r"«masked:\w+(?:#\d+)?»")
_MOST_REMEMBERED = 500  # of those known only by their shape; the rest are masked where they show
_LEFT_ALONE = ("data", "id", "tool_use_id", "queue_id", "copy_of", "recipe")


def find_mask(text: str) -> str | None:
    found = _MASK.search(text)
    return found[0] if found else None


@lru_cache(maxsize=1024)
def _secrets_of(name: str, value: str) -> tuple[Secret, ...]:
    """Subagents, and the sessions of a host, mostly have the same variables."""
    return tuple(values.of_variable(name, value))


class Masker:
    """It only ever learns: the old value of a changed `.env` is still a secret."""

    def __init__(self, environ: Mapping[str, str], roots: Sequence[Path] = ()) -> None:
        self._reveal: Collection[str] = ()  # patterns for the names that the user lets through
        self._files = SecretFiles(roots, Path(environ.get("HOME") or Path.home()))
        self._lock, self._looking = threading.Lock(), threading.Lock()  # tools run in threads
        self._masks: dict[str, str] = {}  # by value
        self._counts: Counter[str] = Counter()
        self._known: dict[Secret, None] = {}
        self._shaped = 0
        self._shown: set[str] = set()
        self._given: set[str] = set()
        self._replacements: list[tuple[str, str]] = []
        self.add_variables(environ)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        self._add(s for name in sorted(variables) for s in _secrets_of(name, variables[name]))

    def add_key(self, name: str, value: str) -> None:
        """A secret, whatever its name."""
        self._add(each._replace(name=name) for each in values.of_variable("KEY", value))

    def look(self, paths: Iterable[Path] = (), text: str = "") -> None:
        """Catch up with the secret files, and those near `paths` or named in `text`. Blocking."""
        with self._looking:
            self._add(self._files.news(paths, text))

    def accept(self, message: str) -> None:
        """A secret that only the user's message holds is there to be used: see `restore`."""
        found = [each for each in values.by_shape(message) if each.value not in self._masks]
        self._given |= {each.value for each in found}
        self._add(found)

    def show(self, secrets: Iterable[str]) -> None:
        """The user has agreed to these being seen."""
        with self._lock:
            self._shown.update(secrets)
            self._replacements = self._plan(self._known)

    def set_reveal(self, reveal: Collection[str]) -> None:
        self._reveal = reveal
        self.show(())

    def mask(self, text: str) -> str:
        found = [each for each in values.by_shape(text) if each not in self._known]
        if found and self._shaped + len(found) <= _MOST_REMEMBERED:
            self._shaped += len(found)
            self._add(found)
        elif found:
            text = self._replace(text)
            for each in found:
                if each.value not in self._shown and not self._is_revealed(each.name):
                    for before, after in each.between:
                        mask = f"{before}«masked:{each.name}#0»{after}"
                        text = text.replace(before + each.value + after, mask)
        return self._replace(text)

    def mask_stream(self, text: str) -> tuple[str, str]:
        """Masked text, and an end that may begin a secret: put that before the next piece."""
        cut = values.unfinished_from(text)
        text, rest = self.mask(text[:cut]), text[cut:]
        cut = len(text)
        for secret, _ in self._replacements:
            start = text.find(secret[0], max(0, len(text) - len(secret)))
            while 0 <= start < cut and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if start >= 0:
                cut = min(cut, start)
        return text[:cut], text[cut:] + rest

    def mask_bytes(self, data: bytes) -> bytes:
        return self.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def mask_all(self, data: T) -> T:
        """Every text in a struct. What holds no secret stays the same object."""
        masked: Any = data
        if isinstance(data, str):
            masked = self.mask(data)
        elif isinstance(data, tuple):
            masked = tuple(map(self.mask_all, data))
        elif isinstance(data, Struct):
            names = (name for name in data.__struct_fields__ if name not in _LEFT_ALONE)
            masked = structs.replace(data, **{n: self.mask_all(getattr(data, n)) for n in names})
        return data if masked == data else masked

    def restore(self, text: str, file_text: str | None = None) -> str:
        """Put back the values that the file holds already, and those that the user gave."""
        by_mask = {mask: value for value, mask in self._masks.copy().items()}

        def value_of(found: re.Match[str]) -> str:
            value = by_mask.get(found[0], found[0])
            if file_text is not None:
                return value if value in self._given or value in file_text else found[0]
            is_plain_word = re.fullmatch(r"[\w+/=.%@-]+", value)  # to a shell
            return value if value in self._given and is_plain_word else found[0]

        return _MASK.sub(value_of, text)

    def stands_for_secret(self, text: str) -> str | None:
        """The first mask in a text that is not just an example of one."""
        return next((m for m in _MASK.findall(text) if m in self._masks.copy().values()), None)

    def _replace(self, text: str) -> str:
        for secret, masked in self._replacements:
            text = text.replace(secret, masked)
        return text

    def _add(self, secrets: Iterable[Secret]) -> None:
        if not (new := [each for each in secrets if each not in self._known]):
            return
        with self._lock:
            for name, value, _ in new:
                if value not in self._masks:  # each has a mask of its own, so that it can go back
                    self._counts[name] += 1
                    number = f"#{self._counts[name]}" * (self._counts[name] > 1)
                    self._masks[value] = f"«masked:{name}{number}»"
            known = self._known | dict.fromkeys(new)
            self._replacements, self._known = self._plan(known), known

    def _plan(self, secrets: Collection[Secret]) -> list[tuple[str, str]]:
        shown = self._shown | {each.value for each in secrets if self._is_revealed(each.name)}
        pairs = {
            before + value + after: before + self._masks[value] + after
            for _, value, between in secrets
            if value not in shown
            for before, after in between
        }
        return sorted(pairs.items(), key=lambda pair: len(pair[0]), reverse=True)

    def _is_revealed(self, name: str) -> bool:
        return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in self._reveal)
