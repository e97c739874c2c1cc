"""Reading Ralph's `ralph.yml` as a LoopConfig."""

from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import yaml

from engine.config.loop import HatConfig, LoopConfig
from engine.errors import UsageError

MAX_DEPTH = 20
_LOOP_KEYS = set(LoopConfig.__struct_fields__) - {"hats", "backends", "backend", "check"}
_COMMAND_KEYS = ("command", "args", "prompt_mode", "prompt_flag")

Table = dict[str, Any]


def read_ralph(path: Path, text: str, backends: Collection[str]) -> tuple[LoopConfig, list[str]]:
    """The settings, and a notice for each key that is ignored. `backends` are the user's."""
    reader = _Reader(path, backends)
    try:
        return msgspec.convert(reader.translate(_parse(path, text)), LoopConfig), reader.notices
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} has a wrong value: {error}. Fix it.") from None


def _parse(path: Path, text: str) -> object:
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise UsageError(f"{path} is nested over {MAX_DEPTH} deep. Is it the right file?")
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(error).split())
        raise UsageError(f"{path} is not valid YAML: {problem}. Fix that line.") from None


class _Reader:
    def __init__(self, path: Path, known: Collection[str]) -> None:
        self._path, self._known = path, known
        self._backends: Table = {}
        self.notices: list[str] = []

    def translate(self, document: object) -> Table:
        top = self._table(document, "", ("event_loop", "core", "cli", "hats"))
        settings = self._table(top.get("event_loop"), "event_loop", _LOOP_KEYS)
        settings |= self._table(top.get("core"), "core", ("guardrails",))
        settings["backend"] = self._backend(top.get("cli"), "cli", "custom")
        hats = self._table(top.get("hats"), "hats", None)
        settings["hats"] = {name: self._hat(name, hat) for name, hat in hats.items()} or None
        return {**settings, "backends": self._backends}

    def _hat(self, name: str, raw: object) -> Table:
        hat = self._table(raw, f"hats.{name}", HatConfig.__struct_fields__)
        if isinstance(text := hat.get("instructions"), str):
            hat["instructions"] = text.replace("ralph emit", "tiller emit")
        return {**hat, "backend": self._backend(hat.get("backend"), f"hats.{name}.backend", name)}

    def _backend(self, raw: object, where: str, name: str) -> str | None:
        if isinstance(raw, dict) and raw.get("command"):
            table = self._table(raw, where, ("backend", *_COMMAND_KEYS))
            arguments = msgspec.convert(table.get("args", []), list[str | int | float])
            mode, flag = table.get("prompt_mode", "arg"), table.get("prompt_flag")
            words = [table["command"], *map(str, arguments), *[flag] * bool(flag and mode == "arg")]
            self._backends[name] = {"command": words, "prompt_mode": mode}
            return name
        if isinstance(raw, dict):
            raw, where = self._table(raw, where, ("backend",)).get("backend"), f"{where}.backend"
        if isinstance(raw, str) and (raw in self._known or "/" in raw):
            return raw
        if raw is not None:
            self._ignore(where, ": it names no backend under [loop.backends] in config.toml.")
        return None

    def _table(self, raw: object, where: str, keys: Collection[str] | None) -> Table:
        if not isinstance(raw, dict | None):
            raise UsageError(f"In {self._path}, {where or 'the top level'} must be a mapping.")
        kept = {}
        for key, value in (raw or {}).items():
            name = str(key) if keys is None else str(key).lower()
            if keys is not None and name not in keys:
                close = get_close_matches(name, sorted(keys), n=1, cutoff=0.8)
                guess = f"; did you mean `{close[0]}`?" if close else "."
                self._ignore(f"{where}.{key}".lstrip("."), guess)
            elif value is not None:
                kept[name] = value
        return kept

    def _ignore(self, key: str, why: str) -> None:
        self.notices.append(f"{self._path.name}: `{key}` is ignored{why}")
