"""A project's guards as they were when it was trusted, so that none can vanish unseen."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from engine.config.hooks import FoundHook, HookEvent
from engine.extensions.layer import Layer
from engine.extensions.settings import FileSettings, RuleKind, anchored

_PREFIX = "guards:"


class Guards(Struct, frozen=True):
    rules: tuple[tuple[RuleKind, str], ...] = ()
    # Each one's event, matcher and dialect. Not its command, which may hold a secret.
    hooks: tuple[tuple[HookEvent, str | None, bool], ...] = ()

    @classmethod
    def of(cls, project: Layer) -> "Guards":
        files = project.guards(runnable=False).settings.values()
        hooks = {repr(hook): hook for found in files for hook in found.hooks}.values()
        return cls(
            tuple(dict.fromkeys(rule for found in files for rule in found.rules)),
            tuple((h.event, h.matcher, h.claude) for h in hooks),
        )

    @classmethod
    def in_digest(cls, digest: str, folder: Path, cwd: Path) -> "Guards":
        """`folder` is where that digest was trusted."""
        with suppress(ValueError):
            word = unquote(digest.partition(_PREFIX)[2].partition(" ")[0])
            kept = msgspec.json.decode(word, type=cls)
            moved = ((k, rule) for k, text in kept.rules for rule in anchored(text, k, folder, cwd))
            return cls(tuple(moved), kept.hooks)
        return cls()

    @property
    def word(self) -> str:
        """It joins the words of the folder's digest."""
        return _PREFIX + quote(msgspec.json.encode(self), safe='{}[]():,*/"')

    def without(self, others: "Guards") -> "Guards":
        hooks = Counter(self.hooks) - Counter(others.hooks)
        return Guards(tuple(r for r in self.rules if r not in others.rules), tuple(hooks))

    def describe(self) -> list[str]:
        hooks = [f"{on} hook{f' ({matcher})' if matcher else ''}" for on, matcher, _ in self.hooks]
        return hooks + [f"{kind} {rule}" for kind, rule in self.rules]

    def settings(self) -> FileSettings:
        """The rules hold, and what the hooks guarded asks."""
        hooks = [
            FoundHook(on, "(removed)", matcher, claude=claude, untrusted=True)
            for on, matcher, claude in self.hooks
        ]
        return FileSettings(list(self.rules), hooks)
