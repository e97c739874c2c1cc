"""Turning any exception into words for the user."""

import contextlib
import os
import time
import traceback
from functools import partial
from pathlib import Path

from engine import paths, version
from engine.errors import TillerError

MAX_LOG_BYTES = 1_000_000
UPGRADED = (
    "Tiller was upgraded while it ran. Your sessions are saved: quit and run `tiller -c`, "
    "or `tiller host reload` for those in the background."
)


# Every install writes this file anew.
_installed = partial(paths.stamp, version.__file__, of_content=True)
_RUNNING = _installed()


def explain(error: BaseException) -> str:
    """An unexpected error's traceback goes to a file, which the words name."""
    if isinstance(error, TillerError):
        return str(error)
    if _installed() != _RUNNING:  # What is imported on first use no longer fits the rest.
        return UPGRADED
    summary = f"Tiller hit an unexpected error: {type(error).__name__}: {error}."
    if path := record("".join(traceback.format_exception(error))):
        return f"{summary} Details for a bug report are in {path}."
    return summary


def record(text: str) -> Path | None:
    """Add to the file of errors, and name it. None if it cannot be written."""
    from engine.masking import Masker

    text = Masker(os.environ).mask(text)
    with contextlib.suppress(OSError):
        path, entry = paths.data_dir() / "errors.log", f"{time.ctime()}\n{text}\n"
        paths.append_private(path, entry.encode(errors="replace"), MAX_LOG_BYTES)
        return path
    return None
