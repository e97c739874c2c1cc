"""What loops have learnt about a project, in the Markdown file where Ralph keeps it."""

import contextlib
import fcntl
import os
import re
from collections.abc import Callable, Iterable
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from engine.errors import TillerError
from engine.writing import make_folder, write_file

MEMORIES_VARIABLE = "TILLER_MEMORIES"
MEMORIES_FILE = ".ralph/agent/memories.md"
SECTIONS = {"pattern": "Patterns", "decision": "Decisions", "fix": "Fixes", "context": "Context"}
_SECTION = rf"^## (?P<section>{'|'.join(SECTIONS.values())})\b.*\n?"
_MEMORY = r"^### (?P<id>mem-\d+-[0-9a-f]{4}).*\n?(?P<body>(?:(?:>.*|<!--.*|[ \t]*)(?:\n|\Z))*)"
_PART = re.compile(f"{_SECTION}|{_MEMORY}", re.MULTILINE | re.IGNORECASE)
_ABOUT = re.compile(r"^<!-- tags: ([^|\n]*)\| created: ([\d-]+) -->", re.MULTILINE)


class Memory(NamedTuple):
    id: str
    memory_type: str
    content: str
    tags: tuple[str, ...]
    created: str

    def __str__(self) -> str:
        quoted = "".join(f"> {line}\n" for line in self.content.splitlines())
        about = f"<!-- tags: {', '.join(self.tags)} | created: {self.created} -->"
        return f"### {self.id}\n{quoted}{about}\n"


def tags_in(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, re.split(r"[,|\n]", text))))


def parse_memories(text: str) -> list[Memory]:
    kinds = {title.lower(): kind for kind, title in SECTIONS.items()}
    kind, memories = "pattern", []
    for part in _PART.finditer(text.replace("\r\n", "\n")):
        if part["section"]:
            kind = kinds.get(part["section"].lower(), kind)
        elif content := "\n".join(re.findall(r"(?m)^> ?(.*)", part["body"])):
            tags, day = about.groups() if (about := _ABOUT.search(part["body"])) else ("", "")
            memories.append(Memory(part["id"], kind, content, tags_in(tags), day))
    return memories


def listed(memories: Iterable[Memory], most_chars: int | None = None) -> str:
    """The newest first, and as many as fit."""
    lines, size = [], 0
    newest_first = sorted(memories, key=lambda memory: memory.id, reverse=True)
    for each in newest_first:
        about = ", ".join((each.memory_type, *each.tags))
        line = f"- {each.id} ({about}): {each.content}".replace("\n", "\n  ")
        if not most_chars or size + len(line) <= most_chars:
            lines.append(line)
            size += len(line) + 1
    if more := len(newest_first) - len(lines):
        lines.append(f"[{more} more. `tiller tools memory search WORDS` finds them.]")
    return "\n".join(lines)


def load(path: Path) -> list[Memory]:
    try:
        return parse_memories(path.read_text("utf-8-sig", "replace"))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise TillerError(f"Cannot read {path}: {error.strerror}.") from None


def add(path: Path, memory: Memory) -> None:
    def added(text: str) -> str:
        text, title = text or "# Memories\n", SECTIONS[memory.memory_type]
        for part in _PART.finditer(text):
            if (part["section"] or "").lower() == title.lower():
                return f"{text[: part.end()].rstrip()}\n\n{memory}{text[part.end() :]}"
        return f"{text.rstrip()}\n\n## {title}\n\n{memory}"

    _edit(path, added)


def delete(path: Path, id: str) -> None:
    _edit(path, lambda text: _PART.sub(lambda part: part[0] * (part["id"] != id), text))


def _edit(path: Path, change: Callable[[str], str]) -> None:
    """All else in the file stays as it was written."""
    path, old = Path(os.path.realpath(path)), ""
    try:
        make_folder(path.parent)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            with contextlib.suppress(FileNotFoundError):
                old = path.read_bytes().decode("utf-8-sig", "surrogateescape")
            new = change(old.replace("\r\n", "\n")).replace("\n", "\r\n" if "\r\n" in old else "\n")
            write_file(path, BytesIO(new.encode(errors="surrogateescape")))
        finally:
            os.close(folder)
    except OSError as error:
        raise TillerError(f"Cannot write to {path}: {error.strerror}.") from None
