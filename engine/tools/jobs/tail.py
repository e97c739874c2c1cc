"""Following the file that a job's output goes to."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from engine.tools.jobs.scrollback import KEPT_BYTES


class Tail(Struct):
    path: Path  # free of links
    read: int = 0

    def news(self) -> bytes:
        with suppress(OSError), open(self.path, "rb", opener=_without_waiting) as file:
            found = os.fstat(file.fileno())
            # A confined job must not get another file read by putting a link in its place.
            moved = sys.platform == "linux" and _file_of("self", file.fileno()) != self.path
            if stat.S_ISREG(found.st_mode) and not moved:
                begun_anew = found.st_size < self.read
                file.seek(max(0 if begun_anew else self.read, found.st_size - KEPT_BYTES - 1))
                data = file.read(KEPT_BYTES + 1)
                self.read = file.tell()
                return data
        return b""


def redirected_to(pids: Iterable[int]) -> Path | None:
    """The file that is the standard output of one of these processes. Only Linux tells."""
    for pid in pids:
        with suppress(OSError):
            if (path := _file_of(pid, 1)).is_absolute() and path.is_file():
                return path
    return None


def _file_of(process: int | str, descriptor: int) -> Path:
    return Path(f"/proc/{process}/fd/{descriptor}").readlink()


def _without_waiting(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NONBLOCK)
