"""The user's own editor. The session goes on while it has the terminal."""

import asyncio
import os
import shlex
import tempfile
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from engine.errors import TillerError, cause_of


async def edit_file(
    path: Path, terminal_handed_over: AbstractAsyncContextManager[object], line: int | None = None
) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # Nothing is raised inside, since Textual does not take the terminal back after an exception.
    async with terminal_handed_over:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            status = await _run(_command(shlex.split(editor), str(path), line))
            problem = f"The editor {editor!r} ended with an error." if status else None
        except (OSError, ValueError) as error:
            way_out = "Set $EDITOR to one that you have."
            problem = f"Cannot run the editor {editor!r}: {cause_of(error)}. {way_out}"
    if problem:
        raise TillerError(problem)


async def edit_text(text: str, terminal_handed_over: AbstractAsyncContextManager[object]) -> str:
    with tempfile.TemporaryDirectory(prefix="tiller-") as folder:
        path = Path(folder, "prompt.md")
        path.write_text(text, "utf-8", "replace")
        await edit_file(path, terminal_handed_over)
        return path.read_text("utf-8-sig", "replace").removesuffix("\n")


def _command(editor: list[str], path: str, line: int | None) -> list[str]:
    if line is None or not editor:
        return [*editor, path]
    match Path(editor[0]).name.removesuffix(".sh"):
        case "code" | "code-insiders" | "codium" | "cursor" | "windsurf":
            return [*editor, "--goto", f"{path}:{line}"]
        case "subl" | "zed" | "hx" | "helix":
            return [*editor, f"{path}:{line}"]
        case "idea" | "pycharm" | "goland" | "webstorm" | "clion" | "kate" | "mate":
            return [*editor, "--line", str(line), path]
    return [*editor, f"+{line}", path]


async def _run(command: list[str]) -> int:
    process = await asyncio.create_subprocess_exec(*command)
    try:
        return await process.wait()
    finally:
        if process.returncode is None:
            process.terminate()
