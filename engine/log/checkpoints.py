"""A long log's state as of some line, so that opening it replays only the rest. A cache."""

import contextlib
from array import array

import msgspec
from msgspec import Struct

from engine import paths
from engine.log import files
from engine.log.index.progress import checksum_of_ends
from engine.log.state import State
from engine.version import __version__

WORTHWHILE_BYTES = 4_000_000  # of log; less replays in under 50 ms


class Checkpoint(Struct):
    version: str  # another release may fold the same entries differently
    ancestors: int
    offset: int
    checksum: int
    state: State


def encode(fd: int, offset: int, ancestors: int, state: State) -> bytes:
    checkpoint = Checkpoint(__version__, ancestors, offset, checksum_of_ends(fd, offset), state)
    return msgspec.msgpack.encode(checkpoint, enc_hook=array.tobytes)


def save(session_id: str, data: bytes) -> None:
    with contextlib.suppress(OSError):
        paths.write_private(files.checkpoint_path(session_id), data)


def load(session_id: str, fd: int, ancestors: int) -> Checkpoint | None:
    try:
        found = msgspec.msgpack.decode(
            files.checkpoint_path(session_id).read_bytes(),
            type=Checkpoint,
            dec_hook=lambda _, places: array("q", places),
        )
        current = (found.version, found.ancestors) == (__version__, ancestors)
        return found if current and found.checksum == checksum_of_ends(fd, found.offset) else None
    except (OSError, ValueError):
        return None
