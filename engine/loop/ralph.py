"""Reading Ralph's `ralph.yml` as a LoopConfig."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from engine.config.diagnose import convert_or_explain, near_miss
from engine.config.files import BadFile, read_text
from engine.config.loop import BackendConfig, HatConfig, LoopConfig
from engine.config.section import Section
from engine.config.source import Keys, Source
from engine.config.yaml_source import YamlSource, parse_yaml
from engine.text import plural

MAX_DEPTH = 20
_MOST_NOTICES = 50
_LOOP_KEYS = set(LoopConfig.__struct_fields__) - {"hats", "backends", "backend", "check"}
_OWN_COMMAND = re.compile(
    r"""(?:\bralph|("?)\$(?:RALPH_BIN|\{RALPH_BIN\})\1)"""
    r"(?= (?:emit|tools)\b(?! (?:skill|interact)))"
)

Table = dict[str, Any]


class _Command(Section):
    command: str
    args: tuple[str | int | float, ...] = ()
    prompt_mode: Literal["arg", "stdin"] = "arg"
    prompt_flag: str = ""


class _Yaml(YamlSource):
    def _offset(self, keys: Keys) -> int:
        moved = keys[0] in _LOOP_KEYS and keys[0] not in self.data  # named as LoopConfig has it
        return super()._offset(("event_loop", *keys) if moved else keys)


def read_yaml(path: Path) -> Source:
    return _Yaml(*parse_yaml(path, read_text(path), MAX_DEPTH))


def translate(source: Source, backends: Collection[str]) -> tuple[LoopConfig, list[str]]:
    """The settings, and a notice for each key that is ignored. `backends` are the user's."""
    reader = _Reader(source, backends)
    config, ignored = reader.config(), reader.ignored
    named = _Yaml(Path(source.path.name), *source[1:])
    notices = [
        f"{named.place(*keys)}: `{'.'.join(keys)}` is ignored{why}"
        for keys, why in ignored[:_MOST_NOTICES]
    ]
    if more := len(ignored) - len(notices):
        notices.append(f"Also ignored in {named.path}: {plural(more, 'more key')}.")
    return config, notices


def _with_own_commands(text: str) -> str:
    """Under Tiller's name, permissions know what they do."""
    return _OWN_COMMAND.sub("tiller", text)


class _Reader:
    def __init__(self, source: Source, known: Collection[str]) -> None:
        self._source, self._known = source, known
        self._backends: dict[str, BackendConfig] = {}
        self.ignored: list[tuple[tuple[str, ...], str]] = []

    def config(self) -> LoopConfig:
        top = self._table(self._source.data, ("event_loop", "core", "cli", "hats"))
        loop, core = (
            convert_or_explain(self._table(top.get(key), keys, key), LoopConfig, self._source, key)
            for key, keys in (("event_loop", _LOOP_KEYS), ("core", ("guardrails",)))
        )
        hats = self._table(top.get("hats"), None, "hats")
        rules = core.guardrails or loop.guardrails
        return replace(
            loop,
            guardrails=rules and tuple(map(_with_own_commands, rules)),
            backend=self._backend(top.get("cli"), "custom", "cli"),
            hats={name: self._hat(name, hat) for name, hat in hats.items()} or None,
            backends=self._backends,
        )

    def _hat(self, name: str, raw: object) -> HatConfig:
        table = self._table(raw, HatConfig.__struct_fields__, "hats", name)
        backend = self._backend(table.pop("backend", None), name, "hats", name, "backend")
        hat = convert_or_explain(table, HatConfig, self._source, "hats", name)
        return replace(hat, instructions=_with_own_commands(hat.instructions), backend=backend)

    def _backend(self, raw: object, name: str, *where: str) -> str | None:
        if isinstance(raw, dict):
            runs = any(str(key).lower() == "command" and raw[key] for key in raw)
            keys = ("backend", *(_Command.__struct_fields__ if runs else ("command",)))
            table = self._table(raw, keys, *where)
            raw = table.pop("backend", None)
            if runs:
                given = convert_or_explain(table, _Command, self._source, *where)
                flag = [given.prompt_flag] * bool(given.prompt_flag and given.prompt_mode == "arg")
                words = (given.command, *map(str, given.args), *flag)
                self._backends[name] = BackendConfig(command=words, prompt_mode=given.prompt_mode)
                return name
            where = (*where, "backend")
        if isinstance(raw, str) and ("/" in raw or raw.lower() in map(str.lower, self._known)):
            return raw
        if raw is not None:
            self.ignored.append((where, ": it names no backend in config.toml's [loop.backends]."))
        return None

    def _table(self, raw: object, keys: Collection[str] | None, *where: str) -> Table:
        if not isinstance(raw, dict | None):
            what = f"`{'.'.join(where)}`" if where else "the top level"
            raise BadFile(f"{self._source.place(*where)}: {what} must be a mapping.")
        kept = {}
        for key, value in (raw or {}).items():
            name = str(key) if keys is None else str(key).lower()
            if keys is not None and name not in keys:
                close = near_miss(name, keys)
                guess = f"; did you mean `{close}`?" if close else "."
                self.ignored.append(((*where, str(key)), guess))
            elif value is not None:
                kept[name] = value
        return kept
