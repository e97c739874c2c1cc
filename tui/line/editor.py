"""The user's own editor."""

import asyncio
import os
import shlex
import tempfile
from pathlib import Path

from engine.errors import TillerError
from tui.line.console import Console


async def edit_file(console: Console, path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        async with console.handed_over():
            process = await asyncio.create_subprocess_exec(*shlex.split(editor), path)
            try:
                status = await process.wait()
            finally:
                if process.returncode is None:
                    process.terminate()
    except (OSError, ValueError) as error:
        raise TillerError(f"The editor failed: {error}. Set $EDITOR to one that works.") from None
    if status:
        raise TillerError(f"The editor {editor!r} ended with an error.")


async def edit_text(console: Console, text: str) -> str:
    with tempfile.TemporaryDirectory(prefix="tiller-") as folder:
        path = Path(folder, "prompt.md")
        path.write_text(text, "utf-8", "replace")
        await edit_file(console, path)
        return path.read_text("utf-8-sig", "replace").removesuffix("\n")
