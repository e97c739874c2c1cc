"""How far a log has been read, and whether it is still the same log."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from engine import paths
from engine.errors import TillerError
from engine.log.codec import decode_entry
from engine.protocol.entries import Entry

_SAMPLE = 4096


def stored_logs(*suffixes: str) -> dict[str, os.stat_result]:
    """By file name. One pass over the folder, and no file is opened."""
    found = {}
    try:
        with os.scandir(paths.sessions_dir()) as entries:
            for entry in entries:
                if entry.name.endswith(suffixes) and entry.name.isprintable():
                    try:
                        if entry.is_file():
                            found[entry.name] = entry.stat()
                    except OSError:
                        continue  # deleted just now
    except FileNotFoundError:
        pass
    except OSError as error:
        raise TillerError(f"Cannot read {paths.sessions_dir()}: {error.strerror}.") from None
    return found


def open_log(folder: Path, name: str) -> BinaryIO:
    return open(os.path.join(folder, name), "rb", buffering=1 << 16)


class Progress(Struct, array_like=True):
    inode: int = 0
    size: int = 0
    mtime_ns: int = 0
    offset: int = 0
    checksum: int = 0  # of the first bytes, and of those just before `offset`

    def is_current(self, stat: os.stat_result) -> bool:
        return (self.inode, self.size, self.mtime_ns) == _identity(stat)

    def only_grew(self, file: BinaryIO) -> bool:
        stat = os.fstat(file.fileno())
        grew = stat.st_ino == self.inode and stat.st_size > self.size
        return grew and checksum_of_ends(file.fileno(), self.offset) == self.checksum

    def unread(self, file: BinaryIO) -> Iterator[Entry]:
        """Moves on as they are read. A last line that is still being written is left for later."""
        self.inode, self.size, self.mtime_ns = _identity(os.fstat(file.fileno()))
        file.seek(self.offset)
        for line in file:
            if not (entry := decode_entry(line)) and not line.endswith(b"\n"):
                break
            self.offset += len(line)
            if entry:
                yield entry
        self.checksum = checksum_of_ends(file.fileno(), self.offset)


def _identity(stat: os.stat_result) -> tuple[int, int, int]:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def checksum_of_ends(fd: int, offset: int) -> int:
    """Logs only grow, and each line has a random id, so two samples tell one from another."""
    size = min(_SAMPLE, offset)
    return zlib.crc32(os.pread(fd, size, 0) + os.pread(fd, size, offset - size))
