"""`/diff`: uncommitted changes or, outside a repository, what this session changed."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from engine.protocol.views import CommandResult
from engine.session.session import Session
from engine.session.time_travel import read_tree

MAX_BYTES = 2_000_000
MAX_NEW_FILES = 200
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv")


async def _git(cwd: Path, *args: str) -> tuple[bool, str]:
    try:
        process = await asyncio.create_subprocess_exec(
            *("git", "--no-optional-locks", "-c", "core.fsmonitor=false", *args),
            cwd=cwd,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
    except FileNotFoundError:
        return False, ""
    assert process.stdout
    try:
        output = await process.stdout.readexactly(MAX_BYTES)
        process.kill()
    except asyncio.IncompleteReadError as ended:
        output = ended.partial
    await process.communicate()
    return process.returncode == 0 or len(output) == MAX_BYTES, output.decode(errors="replace")


async def _uncommitted(cwd: Path) -> str | None:
    in_repository, text = await _git(cwd, *_DIFF, "--relative", "HEAD")
    if not in_repository:
        return None
    _, names = await _git(cwd, "ls-files", "-z", "--others", "--exclude-standard")
    for name in names.split("\0")[:-1][:MAX_NEW_FILES]:
        if len(text) < MAX_BYTES:
            text += (await _git(cwd, *_DIFF, "--no-index", "--", "/dev/null", name))[1]
    return text


def working_tree(session: Session, _: str) -> Callable[[], Awaitable[CommandResult]]:
    async def work() -> CommandResult:
        if (text := await _uncommitted(session.workspace.cwd)) is None:
            changes = (await read_tree(session)).changes_since(None)
            text = await session.workspace.files.diff_since(changes) if changes else ""
        return CommandResult("output", text) if text else CommandResult("notice", "No changes.")

    return work
