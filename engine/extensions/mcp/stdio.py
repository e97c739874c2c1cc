"""A stdio server's process, as lines in and lines out."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.process.lines import LineSplitter
from engine.process.piped import DRAIN_SECONDS, STDIN, PipedChild, set_within

MAX_MESSAGE_BYTES = 32_000_000
_EXIT_SECONDS = 0.5


class Pipes(NamedTuple):
    lines: asyncio.Queue[bytes]
    write: Callable[[bytes], None]


@asynccontextmanager
async def running(
    config: McpServerConfig,
    cwd: Path,
    environ: Mapping[str, str],
    log: LogFile,
    on_lost: Callable[[str], None],
) -> AsyncIterator[Pipes]:
    folder = cwd / os.path.expanduser(config.cwd or "")
    env = {**environ, "PWD": str(folder), **config.env}
    program = await asyncio.to_thread(_program, config.command or "", folder, env)
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    splitter = LineSplitter(MAX_MESSAGE_BYTES)

    def feed(data: bytes) -> None:
        for line in splitter.feed(data):
            if line is None:
                on_lost(f"It sent a message over {MAX_MESSAGE_BYTES // 10**6} MB.")
            else:
                lines.put_nowait(line)

    child = PipedChild(feed, log.write)
    watching = asyncio.create_task(_report_end(child, on_lost))
    try:
        await child.start((program, *config.args), folder, env)
        yield Pipes(lines, child.write)
    finally:
        watching.cancel()
        child.close_pipe(STDIN)  # the protocol's way to ask
        try:
            await set_within(child.exited, _EXIT_SECONDS)
        finally:
            await child.stop()


async def _report_end(child: PipedChild, on_lost: Callable[[str], None]) -> None:
    await child.hung_up.wait()
    await asyncio.sleep(DRAIN_SECONDS)  # for its last reply, its last words and its exit status
    if child.status is None:
        on_lost("It closed its connection.")
    elif child.status < 0:
        on_lost(f"It was killed by signal {-child.status}.")
    else:
        on_lost(f"It exited with status {child.status}.")


def _program(command: str, folder: Path, env: Mapping[str, str]) -> str:
    if not folder.is_dir():
        raise TillerError(f"Its folder {folder} does not exist. Fix `cwd`.")
    wanted = str(folder / os.path.expanduser(command)) if "/" in command else command
    if found := shutil.which(wanted, path=env.get("PATH")):
        return found
    advice = "Put its arguments in `args`." if " " in command else "Install it, or fix `command`."
    raise TillerError(f"There is no program {command!r} to run. {advice}")
