"""Turning any exception into words for the user."""

import contextlib
import os
import time
from pathlib import Path

from engine import paths
from engine.errors import TillerError

MAX_LOG_BYTES = 1_000_000


def explain(error: BaseException) -> str:
    """An unexpected error's traceback goes to a file, which the words name."""
    if isinstance(error, TillerError):
        return str(error)
    import traceback

    summary = f"Tiller hit an unexpected error: {type(error).__name__}: {error}."
    if path := record("".join(traceback.format_exception(error))):
        return f"{summary} Details for a bug report are in {path}."
    return summary


def record(text: str) -> Path | None:
    """Add to the file of errors, and name it. None if it cannot be written."""
    from engine.masking import Masker

    text = Masker(os.environ).mask(text)
    with contextlib.suppress(OSError):
        path = paths.make_private(paths.data_dir()) / "errors.log"
        full = path.exists() and path.stat().st_size > MAX_LOG_BYTES
        with open(
            path, "w" if full else "a", errors="replace", opener=paths.private_opener
        ) as file:
            file.write(f"{time.ctime()}\n{text}\n")
        return path
    return None
