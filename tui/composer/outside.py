"""Text and images that come from other programs."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from engine import paths
from engine.errors import TillerError, cause_of
from tui.terminal.clipboard import read_image

_KEEP_IMAGES = 7 * 86400  # a sent image lives in the log, so these only serve drafts and history


@asynccontextmanager
async def suspended(app: App[Any]) -> AsyncIterator[None]:
    try:
        with app.suspend():
            yield
    except SuspendNotSupported:
        raise TillerError("This terminal cannot be handed to an editor.") from None


async def save_clipboard_image() -> Path:

    try:
        return await asyncio.to_thread(_store, await read_image())
    except OSError as error:
        raise TillerError(f"Could not save the clipboard's image: {cause_of(error)}.") from error


def _store(image: bytes) -> Path:
    folder = paths.cache_dir() / "clipboard"
    for old in folder.glob("*.png"):
        if time.time() - old.stat().st_mtime > _KEEP_IMAGES:
            old.unlink()
    path = folder / f"{os.urandom(4).hex()}.png"
    paths.write_private(path, image)
    return path
