"""A long log's state as of some line, so that opening it replays only the rest. A cache."""

import contextlib
import os
import zlib

import msgspec
from msgspec import Struct

from engine import paths
from engine.log import files
from engine.log.state import State
from engine.version import __version__

WORTHWHILE_BYTES = 4_000_000  # of log; less replays in under 50 ms
_SAMPLE = 4096


class Checkpoint(Struct):
    version: str  # another release may fold the same entries differently
    ancestors: int
    offset: int
    checksum: int
    state: State


def _checksum(fd: int, offset: int) -> int:
    """Logs only grow, and each line has a random id, so two samples tell one from another."""
    size = min(_SAMPLE, offset)
    return zlib.crc32(os.pread(fd, size, 0) + os.pread(fd, size, offset - size))


def encode(fd: int, offset: int, ancestors: int, state: State) -> bytes:
    checkpoint = Checkpoint(__version__, ancestors, offset, _checksum(fd, offset), state)
    return msgspec.msgpack.encode(checkpoint)


def save(session_id: str, data: bytes) -> None:
    with contextlib.suppress(OSError):
        paths.write_private(files.checkpoint_path(session_id), data)


def load(session_id: str, fd: int, ancestors: int) -> Checkpoint | None:
    try:
        found = msgspec.msgpack.decode(
            files.checkpoint_path(session_id).read_bytes(), type=Checkpoint
        )
        current = (found.version, found.ancestors) == (__version__, ancestors)
        return found if current and found.checksum == _checksum(fd, found.offset) else None
    except (OSError, ValueError):
        return None
