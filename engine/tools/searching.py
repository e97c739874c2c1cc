"""Searches files with ripgrep, or with its stand-in: first for counts, then for the lines shown."""

import asyncio
import os
import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from engine import paths
from engine.decoding import codec_for
from engine.repository import tracked_but_ignored
from engine.tools.tool import Context, ToolError
from engine.tools.walk import rg_flags

_BATCH = 500  # files on one command line
_GATHERED_BYTES = 50_000_000
_COUNT = re.compile(rb"(/[^\0]*)\0(\d+)\r?\n")
_LINE = re.compile(rb"(/[^\0]*)\0(\d+)(?::(\d+):|[-:])([^\n]*)\n")
_RG_FORMAT = ("--with-filename", "--line-number", "--crlf", "--no-messages", "--engine=auto")


class Line(NamedTuple):
    number: int
    text: str
    match_at: int | None  # None for context


class Search:
    def __init__(self, pattern: str, flags: Sequence[str], root: Path, context: Context) -> None:
        self._pattern, self._root, self._context = pattern, root, context
        if rg := shutil.which("rg", path=context.workspace.environ.get("PATH")):
            self._program = [rg, *rg_flags(root), *_RG_FORMAT, *flags]
        else:
            self._program = [*paths.PYTHON, "-m", "engine.tools.search", *flags]
        self._lists_tracked = not rg
        self.late = self.unreadable = False

    async def counts(self, seconds: float, *, ignored_too: bool) -> dict[Path, int]:
        """How many lines match, for each file that has any."""
        places = [self._root]
        if self._root.is_dir() and not (ignored_too or self._lists_tracked):
            places += await asyncio.to_thread(_tracked_texts, self._root)
        found = await self._run(["--count", *["--no-ignore"] * ignored_too], places, seconds)
        return {Path(os.fsdecode(name)): int(count) for name, count in _COUNT.findall(found)}

    async def lines(
        self, files: Sequence[Path], most: int, around: tuple[int, int], seconds: float
    ) -> dict[Path, list[Line]]:
        """Up to `most` matches of each file, with so many lines before and after."""
        context = [f"--before-context={around[0]}", f"--after-context={around[1]}"]
        flags = ["--column", "--text", f"--max-count={most}", *context]
        found = await self._run(flags, files, seconds)
        return await asyncio.to_thread(_read_lines, found)

    async def _run(self, flags: Sequence[str], places: Sequence[Path], seconds: float) -> bytes:
        found, deadline = bytearray(), time.monotonic() + seconds

        def gather(data: bytes) -> None:
            found.extend(data[: _GATHERED_BYTES - len(found)])

        for start in range(0, len(places), _BATCH):
            named = map(str, places[start : start + _BATCH])
            argv = [*self._program, *flags, "--", self._pattern, *named]
            ended = await self._context.processes.run(argv, gather, deadline - time.monotonic())
            if ended.status is None:
                self.late = True
                break
            if ended.status not in (0, 1):
                if found and not found.startswith(b"/"):
                    raise ToolError(_refusal(found.decode(errors="replace").strip()))
                self.unreadable = True
        return bytes(found)


def is_binary(file: Path) -> bool:
    with file.open("rb") as opened:
        start = opened.read(8192)
    return "\0" in start.decode(codec_for(start), "replace")


def _tracked_texts(root: Path) -> list[Path]:
    """Ripgrep skips a binary file only if it finds that itself."""
    files = (root / name for name in tracked_but_ignored(root))
    return [file for file in files if os.access(file, os.R_OK) and not is_binary(file)]


def _refusal(said: str) -> str:
    reason = re.sub(r"(?s).*?(regex parse error.*?)(?:\n~|$).*", r"\1", said)
    return f"{reason.strip()}\nEscape its special characters, or set literal."


def _read_lines(output: bytes) -> dict[Path, list[Line]]:
    found: dict[bytes, list[Line]] = {}
    for name, number, column, text in _LINE.findall(output):
        at = len(text[: int(column) - 1].decode(errors="replace")) if column else None
        line = Line(int(number), text.rstrip(b"\r").decode(errors="replace"), at)
        found.setdefault(name, []).append(line)
    return {Path(os.fsdecode(name)): lines for name, lines in found.items()}
