"""A stdio server's process, as the SDK's pair of streams."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.process.lines import LineSplitter
from engine.process.piped import DRAIN_SECONDS, STDIN, PipedChild, set_within

MAX_MESSAGE_BYTES = 32_000_000
_EXIT_SECONDS = 0.5


@asynccontextmanager
async def over_stdio(
    config: McpServerConfig,
    cwd: Path,
    environ: Mapping[str, str],
    log: LogFile,
    on_lost: Callable[[str], None],
) -> AsyncIterator[tuple[Any, Any]]:
    folder = cwd / os.path.expanduser(config.cwd or "")
    env = {**environ, "PWD": str(folder), **config.env}
    program = await asyncio.to_thread(_program, config.command or "", folder, env)
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    splitter = LineSplitter(MAX_MESSAGE_BYTES)
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()

    def feed(data: bytes) -> None:
        for line in splitter.feed(data):
            if line is None:
                on_lost(f"It sent a message over {MAX_MESSAGE_BYTES // 10**6} MB.")
            else:
                lines.put_nowait(line)

    async def read() -> None:
        while True:
            text = (await lines.get()).decode(errors="replace")
            try:
                message = jsonrpc_message_adapter.validate_json(text, by_name=False)
            except ValueError:
                log.note(f"Not a protocol message: {text}")
                await asyncio.sleep(0)  # a flood of these must not hold the loop
            else:
                await deliver.send(SessionMessage(message))

    async def write() -> None:
        async for each in collect:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            child.write(f"{line}\n".encode())

    child = PipedChild(feed, log.write)
    try:
        with deliver, incoming, outgoing, collect:
            await child.start((program, *config.args), folder, env)
            async with anyio.create_task_group() as pumps:
                pumps.start_soon(read)
                pumps.start_soon(write)
                pumps.start_soon(_report_end, child, on_lost)
                yield incoming, outgoing
                pumps.cancel_scope.cancel()
    finally:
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
