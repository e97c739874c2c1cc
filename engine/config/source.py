"""A TOML or JSON file, and the line on which each of its keys stands."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from engine.config.files import MAX_BYTES, BadFile, read_text

Keys = tuple[str | int, ...]

_MARK = re.compile(r"--at-(\d+)--")


class Source(NamedTuple):
    path: Path
    text: str
    parse: Callable[[str], Any]
    data: Any

    def place(self, *keys: str | int) -> str:
        """The path, with the line of these nested keys, in any letter case, if it can be found."""
        try:
            return self._at(self._offset(keys))
        except (ValueError, LookupError, TypeError, StopIteration):
            return str(self.path)

    def place_of(self, value: str) -> str:
        """Likewise for a text value."""
        spellings = (json.dumps(value, ensure_ascii=False), json.dumps(value), f"'{value}'")
        found = [at for spelling in spellings if (at := self.text.find(spelling)) >= 0]
        return self._at(found[0]) if found else str(self.path)

    def _at(self, offset: int) -> str:
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.path}, line {line}"

    def _offset(self, keys: Keys) -> int:
        """Parsers keep no positions. So write its position into the key's name, and parse again."""
        value = self.data
        for key in keys:
            value = value[_spelt(key, value)]
        if isinstance(keys[-1], int) and value and isinstance(value, dict):
            keys = (*keys, next(iter(value)))
        while isinstance(last := keys[-1], int):
            keys = keys[:-1]
        anywhere = rf"""(?<![\w-]){re.escape(last)}(?=["']?\s*[=:.\]])"""
        marked = re.sub(anywhere, lambda m: f"{m[0]}--at-{m.start()}--", self.text, flags=re.I)
        value = self.parse(marked)
        for key in keys:
            value = value[name := _spelt(key, value)]
        return int(_MARK.findall(str(name))[-1])


def _spelt(key: str | int, table: Any) -> str | int:
    """The key as this table has it."""
    if isinstance(key, int):
        return key
    names: dict[str, str] = {_MARK.sub("", name): name for name in table}
    return names.get(key) or next(names[name] for name in names if name.lower() == key.lower())


def read_json(path: Path, limit: int = MAX_BYTES) -> Source:
    """An empty file counts as an empty object."""
    text = read_text(path, limit)
    try:
        data = json.loads(text) if text.strip() else {}
        msgspec.json.encode(data)  # refuses half a surrogate pair
    except json.JSONDecodeError as error:
        problem = f"not valid JSON: {error.msg}. It takes no comments or trailing commas."
        raise BadFile(f"{path}, line {error.lineno}: {problem}") from None
    except RecursionError:
        raise BadFile(f"{path} is not valid JSON: its values are nested too deeply.") from None
    except ValueError as error:
        raise BadFile(f"{path} is not valid JSON: {error}.") from None
    return Source(path, text, json.loads, data)
