"""Markdown files that start with YAML between `---` lines."""

import json
import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from engine.config.files import BadFile, read_text
from engine.config.source import Source
from engine.protocol.base import Data

MAX_FILE_BYTES = 256_000
MAX_FRONT_CHARS = 32_000
MAX_DEPTH = 10
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$", re.M)
_PROSE = re.compile(
    r"""^(description|argument-hint|when_to_use|paths):[ \t]+([^\s"'|>].*)$""", re.M | re.I
)
_NAME = re.compile(r"\w[\w.:-]{0,99}")
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Document(Data):
    path: Path
    fields: dict[str, Any]  # keys in lower case; every scalar is a string
    body: str
    front: Source  # on the lines that it has in the file

    def text(self, key: str) -> str:
        value = self.fields.get(key, "")
        if not isinstance(value, str):
            raise BadFile(f"{self.front.place(key)}: `{key}` must be text. Put it in quotes.")
        return " ".join(value.split())

    def flag(self, key: str, default: bool) -> bool:
        if (word := self.text(key).lower()) and word not in FLAGS:
            raise BadFile(f"{self.front.place(key)}: `{key}` must be true or false.")
        return FLAGS.get(word, default)

    def names(self, key: str) -> list[str] | None:
        """A YAML list, or names between commas or spaces. `Bash(git *)` is one name."""
        if (value := self.fields.get(key, "")) == "":
            return None
        listed = ",".join(map(str, value)) if isinstance(value, list) else self.text(key)
        return re.findall(r"[^\s,(]+(?:\([^)]*\)?)?", listed)

    def checked_name(self, name: str) -> str:
        # macOS may keep an accent in a file's name as a character of its own.
        name = unicodedata.normalize("NFC", "-".join(name.lower().split()))
        if not _NAME.fullmatch(name):
            problem = "a name may hold only letters, digits and . : _ -"
            raise BadFile(f"{self.front.place('name')}: {problem}")
        return name

    def description(self) -> str:
        return self.text("description") or self.body.partition("\n")[0].lstrip("# ")[:200]

    def given(self, keys: Collection[str]) -> list[str]:
        return [key for key in keys if self.fields.get(key.lower())]

    def misspelt(self, known: Collection[str]) -> list[str]:
        """A warning for each key that is nearly a known one. Others belong to other programs."""
        if not (unknown := self.fields.keys() - set(map(str.lower, known))):
            return []
        from engine.config.diagnose import near_miss

        return [
            f"{self.front.place(key)}: unknown key `{key}`. Did you mean `{meant}`?"
            for key in sorted(unknown)
            if (meant := near_miss(key, known))
        ]


def read_document(path: Path) -> Document:
    return parse_document(path, read_text(path, MAX_FILE_BYTES))


def parse_document(path: Path, text: str) -> Document:
    if not (opening := _OPENING.match(text)):
        return Document(path, {}, text.strip(), Source(path, "", str, {}))
    if not (closing := _CLOSING.search(text, opening.end())):
        line = opening[0].count("\n")
        raise BadFile(f"{path}, line {line}: the front matter has no closing `---` line.")
    front = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    source = _parsed(front, path)
    fields = {key.lower(): value for key, value in source.data.items()}
    return Document(path, fields, text[closing.end() :].strip(), source)


@lru_cache(maxsize=1024)  # Every file is read again when one has changed.
def _parsed(front: str, path: Path) -> Source:
    from engine.config.yaml_source import parse_yaml

    if len(front) > MAX_FRONT_CHARS:
        raise BadFile(f"{path}: the front matter is over {MAX_FRONT_CHARS:,} characters.")
    try:
        source = parse_yaml(path, front, MAX_DEPTH, plain=True)
    except BadFile:
        # Claude Code accepts `argument-hint: [a] [b]` and colons in a bare description.
        source = parse_yaml(path, _PROSE.sub(_quoted, front), MAX_DEPTH, plain=True)
    if not isinstance(source.data, dict | None):
        raise BadFile(f"{path}: the front matter must be `key: value` lines.")
    return source if source.data else Source(path, "", str, {})


def _quoted(line: re.Match[str]) -> str:
    return f"{line[1]}: {json.dumps(line[2], ensure_ascii=False)}"
