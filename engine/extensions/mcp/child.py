"""A stdio server's process, and everything that it starts.

The SDK's own launcher leaves children behind after kill -9, misses a server that dies while a
child of it holds the pipe, and bounds neither stderr nor a line.
"""

import asyncio
import os
import shutil
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import cast

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.mcp.logfile import LogFile
from engine.tools import reaper
from engine.tools.lifeline import GATED, Lifeline

MAX_MESSAGE_BYTES = 32_000_000
_DRAIN_SECONDS = 0.2
_EXIT_SECONDS = 0.5


class _Watcher:
    """One reaper for all servers, for as long as there are any. Blocking."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lifeline = Lifeline()

    def watch(self, session: int) -> None:
        with self._lock:
            self._lifeline.tell("started", session)

    def stop(self, session: int, leader_exited: bool) -> None:
        reaper.stop({session: leader_exited})
        with self._lock:
            self._lifeline.tell("over", session)
            if not self._lifeline.sessions and (watcher := self._lifeline.cut()):
                watcher.wait()


_WATCHER = _Watcher()


class Child(asyncio.SubprocessProtocol):
    def __init__(self, log: LogFile, on_lost: Callable[[str], None]) -> None:
        self.lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._log, self._on_lost = log, on_lost
        self._partial = bytearray()
        self._exited = asyncio.Event()

    def send(self, line: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(line + b"\n")

    async def stop(self) -> None:
        self._on_lost = lambda _: None
        self._stdin.close()  # the protocol's way to ask
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._exited.wait(), _EXIT_SECONDS)
        finally:
            await asyncio.to_thread(_WATCHER.stop, self._process.get_pid(), self._exited.is_set())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._exited.wait(), _EXIT_SECONDS)
            self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._log.write(data)
            return
        for number, piece in enumerate(data.split(b"\n")):
            if number:
                self.lines.put_nowait(bytes(self._partial))
                self._partial.clear()
            self._partial += piece
            if len(self._partial) > MAX_MESSAGE_BYTES:
                self._partial.clear()
                self._on_lost(f"It sent a message over {MAX_MESSAGE_BYTES // 10**6} MB.")

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != 2:
            self._report_soon()

    def process_exited(self) -> None:
        self._exited.set()
        self._report_soon()

    def _report_soon(self) -> None:
        """Its last reply, its last words and its exit status may still be on their way."""
        asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self._report)

    def _report(self) -> None:
        if (status := self._process.get_returncode()) is None:
            self._on_lost("It closed its connection.")
        elif status < 0:
            self._on_lost(f"It was killed by signal {-status}.")
        else:
            self._on_lost(f"It exited with status {status}.")


@asynccontextmanager
async def running(
    config: McpServerConfig,
    cwd: Path,
    environ: Mapping[str, str],
    log: LogFile,
    on_lost: Callable[[str], None],
) -> AsyncIterator[Child]:
    folder = cwd / os.path.expanduser(config.cwd or "")
    env = {**environ, "PWD": str(folder), **config.env}
    program = await asyncio.to_thread(_program, config.command or "", folder, env)
    process, child = await asyncio.get_running_loop().subprocess_exec(
        lambda: Child(log, on_lost),
        *(*GATED, program, *config.args),
        cwd=folder,
        env=env,
        start_new_session=True,
    )
    try:
        await asyncio.to_thread(_WATCHER.watch, process.get_pid())
        child.send(b"")
        yield child
    finally:
        await child.stop()


def _program(command: str, folder: Path, env: Mapping[str, str]) -> str:
    if not folder.is_dir():
        raise TillerError(f"Its folder {folder} does not exist. Fix `cwd`.")
    wanted = str(folder / os.path.expanduser(command)) if "/" in command else command
    if found := shutil.which(wanted, path=env.get("PATH")):
        return found
    advice = "Put its arguments in `args`." if " " in command else "Install it, or fix `command`."
    raise TillerError(f"There is no program {command!r} to run. {advice}")
