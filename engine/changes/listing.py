"""A list of changed files. Their contents are read only when they are asked for."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from engine.snapshots.contents import name_of
from engine.snapshots.versions import status_of

MAX_FILES = 20_000
MAX_FILE_BYTES = 5_000_000
COUNTED_AT_ONCE = 200  # files; a longer list is shown first, and counted afterwards
TOO_LARGE = f"It is over {MAX_FILE_BYTES // 10**6} MB, so its lines are not compared."


class Side(NamedTuple):
    """One version of a file. None in its place means that there is no file."""

    mode: int
    id: str  # git's name for the content or, if that is not known, anything that changes with it
    data: bytes | None = None  # once it is read
    problem: str = ""  # why it cannot be read


Sides = tuple[Side | None, Side | None]


class Source(Protocol):
    async def read(self, pairs: Sequence["Pair"], *, to_write: bool = False) -> list[Sides]:
        """With `to_write`, the old side is exactly what belongs on disk."""


@dataclass(slots=True)
class Pair:
    source: Source
    name: str
    path: bytes
    old: Side | None
    new: Side | None
    old_name: str | None = None  # if it was renamed
    old_path: bytes | None = None
    counts: tuple[int, int] | None = None


@dataclass
class Listing:
    scope: str
    title: str
    pairs: dict[str, Pair] = field(default_factory=dict)  # by name
    live: bool = True
    counted: bool = False
    notes: list[str] = field(default_factory=list)
    why_fixed: str = ""  # why nothing in it can be reverted

    def fill(self, pairs: Sequence[Pair]) -> None:
        """Each folder's files stand together, ahead of its folders."""
        ordered = sorted(pairs, key=lambda pair: pair.name.rpartition("/")[0].split("/"))
        self.pairs = {pair.name: pair for pair in ordered[:MAX_FILES]}
        if len(pairs) > MAX_FILES:
            self.notes.append(f"Only the first {MAX_FILES:,} of {len(pairs):,} files are listed.")

    def take_counts(self, earlier: "Listing") -> None:
        """Of the files that have not been written since, so that those are not read again."""
        for name, pair in self.pairs.items():
            known = earlier.pairs.get(name)
            if known and not pair.counts and (known.old, known.new) == (pair.old, pair.new):
                pair.counts = known.counts

    @property
    def uncounted(self) -> list[Pair]:
        return [pair for pair in self.pairs.values() if pair.counts is None]


def glance(path: bytes) -> Side | None:
    """The file on disk, without reading it."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return None
    return Side(status.st_mode, f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}")


def on_disk(path: bytes) -> Side | None:
    """Blocking. A link is read as its target's name, and is never followed."""
    if not (side := glance(path)):
        return None
    try:
        if not (status := status_of(path)):
            return None
        if stat.S_ISLNK(side.mode):
            data = os.readlink(path)
        elif not stat.S_ISREG(side.mode):
            return side._replace(problem="It is not a regular file.")
        elif status.st_size > MAX_FILE_BYTES:
            return side._replace(problem=TOO_LARGE)
        else:
            with open(path, "rb") as file:
                data = file.read()
    except OSError as error:
        return side._replace(problem=f"It cannot be read: {error.strerror}.")
    return Side(side.mode, name_of(data).hex(), data)


def version_of(old: Side | None, new: Side | None) -> str:
    return ":".join(side.id if side else "" for side in (old, new))


def git_mode(side: Side) -> int:
    """All that git keeps of a mode."""
    if stat.S_ISREG(side.mode):
        return stat.S_IFREG | (0o755 if side.mode & stat.S_IXUSR else 0o644)
    return stat.S_IFMT(side.mode)
