"""Reads files and folders, within bounds."""

import base64
import io
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from engine.decoding import BOM, STRAY_BYTE, UNDECODABLE, UTF8, as_shown, codec_for
from engine.media import MOST_MEGABYTES, fitted, media_type
from engine.protocol.items import Attachment, FileSeen
from engine.text import plural
from engine.tools.seen import digest, name_of
from engine.tools.tool import Context, ToolError
from engine.tools.workspace import real

FILE_BYTES = 20_000_000  # the most that `edit` and `write` change
LINE_CHARS = 2000
LINE_CUT = " [... line cut]"
_PIECE_CHARS = 1 << 16
_SCAN_BYTES = 500_000_000
_FOLDER_ENTRIES = 1000


def open_regular(path: Path) -> BinaryIO:
    """Opening a FIFO or a device can hang, or have effects of its own."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}.")
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def read_whole(path: Path) -> bytes | None:
    """None if it is over `FILE_BYTES`."""
    with open_regular(path) as file:
        return None if os.fstat(file.fileno()).st_size > FILE_BYTES else file.read(FILE_BYTES + 1)


def version_of(path: Path, context: Context) -> FileSeen | None:
    """Take it before showing the file: a change in between then counts as not seen."""
    data = read_whole(path)
    return None if data is None else FileSeen(name_of(path, context.workspace), digest(data))


def read_media(
    path: Path, refuses: Callable[[str], str | None], encoding: str = ""
) -> Attachment | None:
    """The file if it is an image or a PDF, or None if it is text."""
    with open_regular(path) as file:
        start = file.read(8192) or b""
        kind = media_type(start)
        if kind is None:
            if "\0" in start.decode(codec_for(start, encoding), "replace"):
                raise ToolError(f"{path.name} is a binary file: not text, an image or a PDF.")
            return None
        if reason := refuses(kind):
            raise ToolError(f"Cannot show {path.name}: {reason}")
        if os.fstat(file.fileno()).st_size > MOST_MEGABYTES * 1e6:
            raise ToolError(
                f"{path.name} is over the limit of {MOST_MEGABYTES} MB. Use a smaller copy."
            )
        kind, data = fitted(kind, start + file.read())
    return Attachment(name=path.name, media_type=kind, data=base64.b64encode(data).decode())


def read_lines(
    path: Path, first: int, width: int = _PIECE_CHARS, encoding: str = ""
) -> Iterator[tuple[int, str]]:
    """Numbered lines from `first` on, each cut at `width`. Only LF ends a line, as in grep."""
    with open_regular(path) as raw:
        codec = codec_for(raw.read(4) or b"", encoding)
        raw.seek(0)
        skips = first > 1 and codec == UTF8
        number, scanned, at_start = _skip(raw, first) if skips else (0, 0, True)
        errors = "surrogateescape" if codec == UTF8 else "replace"
        with io.TextIOWrapper(raw, codec, errors, newline="\n") as file:
            while piece := file.readline(width):
                if (scanned := scanned + len(piece)) > _SCAN_BYTES:
                    raise ToolError(
                        f"Only the first 500 MB of {path.name} can be read. Use `tail`."
                    )
                number += at_start
                if at_start and number >= first:
                    yield number, piece.removeprefix(BOM) if number == 1 else piece
                at_start = piece.endswith("\n")
    if first > max(number, 1):
        raise ToolError(f"{path.name} has only {plural(number, 'line')}.")


def count_lines(path: Path, encoding: str = "") -> int | None:
    """None if the file is too large to go through."""
    with open_regular(path) as raw:
        if os.fstat(raw.fileno()).st_size > _SCAN_BYTES:
            return None
        codec = codec_for(raw.read(4) or b"", encoding)
        raw.seek(0)
        count, last = 0, "\n"
        # Any byte is a character of Latin-1, which is the quickest to decode.
        with io.TextIOWrapper(raw, "latin-1" if codec == UTF8 else codec, "replace", "") as file:
            while block := file.read(1 << 20):
                count, last = count + block.count("\n"), block[-1]
    return count + (last != "\n")


def _skip(file: BinaryIO, first: int) -> tuple[int, int, bool]:
    """Goes to just before a line. Gives the lines begun, the bytes, and whether a line is next."""
    ended, scanned, at_start = 0, 0, True
    while scanned <= _SCAN_BYTES - _PIECE_CHARS and (block := file.read(_PIECE_CHARS)):
        if (reached := ended + block.count(b"\n")) >= first - 1:
            break
        ended, scanned, at_start = reached, scanned + len(block), block.endswith(b"\n")
    file.seek(scanned)
    return ended + (not at_start), scanned, at_start


def encoding_note(text: str) -> str:
    """For lines from `read_lines`. Empty if they are what they seem."""
    if not (strays := STRAY_BYTE.findall(text)[:8]):
        return ""
    sample = "".join(strays).encode(errors="surrogateescape").hex(" ")
    return (
        f"\n[Bytes that are not UTF-8 ({sample}) are shown as {UNDECODABLE}. "
        "To see and change them, give read, edit and write its `encoding`, such as cp1252.]"
    )


def shorten(line: str, context: Context, width: int = LINE_CHARS) -> str:
    line = context.masker.mask(
        as_shown(line).rstrip("\r\n")
    )  # first, or a cut could split a secret
    return line if len(line) <= width else line[:width] + LINE_CUT


def list_folder(path: Path, context: Context) -> str:
    folder = real(path)
    names = sorted(name for name in os.listdir(folder) if not context.hidden(folder / name))
    shown = [name + "/" * os.path.isdir(folder / name) for name in names[:_FOLDER_ENTRIES]]
    if len(names) > len(shown):
        shown.append(f"[... and {len(names) - len(shown):,} more]")
    return "\n".join(shown) or "(empty folder)"
