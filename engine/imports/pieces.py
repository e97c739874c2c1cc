"""What a reader gives: the sessions that it finds, and the pieces of one conversation."""

import base64
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from engine.imports.records import Damaged, Losses
from engine.media import media_type
from engine.protocol.entries import Cancelled, Noted, Renamed, Superseded
from engine.protocol.items import (
    AssistantItem,
    Attachment,
    Block,
    Image,
    ToolResult,
    UserItem,
)


class Found(Struct, frozen=True, kw_only=True):
    agent: str
    id: str
    cwd: str
    title: str  # its name, else its first prompt
    updated_at_ms: int
    path: Path
    size: int = 0


def is_same_folder(recorded: str, cwd: Path | None) -> bool:
    """With None, any folder is."""
    with suppress(ValueError):  # a NUL in the name
        return cwd is None or bool(recorded and os.path.realpath(recorded) == str(cwd))
    return False


def found_in(agent: str, path: Path, id: str, cwd: str, title: str) -> Found:
    status = path.stat()
    when, size = status.st_mtime_ns // 1_000_000, status.st_size
    return Found(agent=agent, id=id, cwd=cwd, title=title, updated_at_ms=when, path=path, size=size)


def each_found(paths: Iterable[Path], glance: Callable[[Path], Found | None]) -> Iterator[Found]:
    for path in paths:
        with suppress(OSError, Damaged):
            if found := glance(path):
                yield found


class Mark(NamedTuple):
    """Names the message that comes next, for a summary to refer to."""

    key: str


class Summary(NamedTuple):
    """Replaces all before the earliest of the marks `kept`."""

    text: str
    kept: tuple[str, ...] = ()


# An `AssistantItem` begins a reply, and a `Block` adds to it. An `Attachment` adds to a prompt.
Piece = (
    UserItem
    | Attachment
    | AssistantItem
    | Block
    | ToolResult
    | Mark
    | Summary
    | Superseded
    | Cancelled
    | Noted
    | Renamed
)

INTERRUPTED: tuple[Piece, ...] = (
    UserItem("[Request interrupted by user]", "system_reminder", reason="interrupted"),
    Cancelled("Interrupted by user"),
)


def reminder(text: str) -> UserItem:
    """What the other agent, not the user, said to the model."""
    return UserItem(text, "system_reminder")


def shell(command: str, output: str) -> UserItem:
    return UserItem(f"$ {command}\n{output}", "shell")


def first_prompt(pieces: Iterable[Piece]) -> str:
    prompts = (each for each in pieces if isinstance(each, UserItem) and each.typed)
    return next((each.text.strip() or "An image" for each in prompts), "")


class Content:
    """The text and media of one message or result."""

    def __init__(self, losses: Losses) -> None:
        self.texts: list[str] = []
        self._images: list[Image] = []
        self._files: list[Attachment] = []
        self._losses = losses

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self._images or self._files)

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self.texts))

    def add_media(self, data: str) -> None:
        """Base64, or a data URL. A wrong type would have every later request refused."""
        data, kind = data.rpartition(",")[2], None
        with suppress(ValueError):
            kind = media_type(base64.b64decode(data, validate=True)[:32])
        if kind is None:
            self._losses.remark("Left out a picture or file of a kind that models do not take.")
        elif kind.startswith("image/"):
            self._images.append(Image(kind, data))
        else:
            self._files.append(Attachment("document.pdf", kind, data))

    def message(self, synthetic: str | None = None) -> UserItem:
        return UserItem(self.text, synthetic, tuple(self._images), tuple(self._files))

    def result(self, call_id: str, *, failed: bool, diff: str = "") -> ToolResult:
        media = tuple(self._images), tuple(self._files)
        return ToolResult(call_id, self.text, failed, *media, diff=(not failed and diff) or None)
