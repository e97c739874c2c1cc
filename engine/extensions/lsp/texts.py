"""The files that servers are shown, as text."""

from contextlib import suppress
from pathlib import Path

from engine import paths
from engine.decoding import BOM, codec_for
from engine.errors import TillerError
from engine.tools.reading import open_regular

LARGEST_BYTES = 1_000_000


def as_text(data: bytes) -> str:
    return data.decode(codec_for(data), "replace").removeprefix(BOM)


def read_text(path: Path) -> str | None:
    """None if it is missing, unreadable or too large. Blocking."""
    with suppress(OSError, TillerError):
        if (stamp := paths.stamp(path)) and stamp[1] <= LARGEST_BYTES:
            with open_regular(path) as file:
                return as_text(file.read(LARGEST_BYTES))
    return None
