"""Text and images that come from other programs."""

import asyncio
import os
import shlex
import shutil
import time
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from engine import paths

_KEEP_IMAGES = 7 * 86400  # a sent image lives in the log, so these only serve drafts and history


class OutsideError(Exception):
    """Names the cause and the way out."""


async def edit_in_editor(app: App[Any], text: str) -> str:
    """Hand the terminal to the user's editor. The session goes on meanwhile."""
    import tempfile

    command = _editor_command()
    try:
        with tempfile.TemporaryDirectory(prefix="tiller-") as folder:
            path = Path(folder, "prompt.md")
            path.write_text(text, "utf-8")
            with app.suspend():  # which does not resume after an exception
                status = await _run([*command, str(path)])
            if status:
                raise OutsideError("The editor ended with an error. The text is as it was.")
            return path.read_text("utf-8-sig", "replace").removesuffix("\n")
    except (OSError, SuspendNotSupported) as error:
        raise OutsideError(f"Could not edit the text in {command[0]}: {error}") from error


async def save_clipboard_image() -> Path:
    from tui.terminal.clipboard import ClipboardError, read_image

    try:
        return await asyncio.to_thread(_store, await read_image())
    except ClipboardError as error:
        raise OutsideError(str(error)) from error
    except OSError as error:
        raise OutsideError(f"Could not save the clipboard's image: {error}") from error


def _editor_command() -> list[str]:
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        command = shlex.split(chosen)
    except ValueError:
        command = []
    if not command or not shutil.which(command[0]):
        raise OutsideError(f"Cannot run the editor {chosen!r}. Set $EDITOR to one that you have.")
    return command


async def _run(command: list[str]) -> int:
    try:
        process = await asyncio.create_subprocess_exec(*command)
    except OSError:
        return 126  # as a shell reports it
    try:
        return await process.wait()
    finally:
        if process.returncode is None:
            process.terminate()


def _store(image: bytes) -> Path:
    folder = paths.cache_dir() / "clipboard"
    for old in folder.glob("*.png"):
        if time.time() - old.stat().st_mtime > _KEEP_IMAGES:
            old.unlink()
    path = folder / f"{os.urandom(4).hex()}.png"
    paths.write_private(path, image)
    return path
