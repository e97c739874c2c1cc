"""A plugin's process. It ends, with all that it started, however Tiller ends."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine import paths
from engine.errors import TillerError
from engine.tools import reaper

Sink = Callable[[bytes], None]

# The child names itself to its reaper before it runs anything, on a descriptor that it then drops.
_COMMAND = 'echo "started $$" >&0; exec "$@" </dev/null'
_SERVER = 'echo "started $$" >&2; log=$1; shift; exec "$@" 2>>"$log"'
_DRAIN_SECONDS = 0.2


class Child(asyncio.SubprocessProtocol):
    """With a file for `stderr` it is a server, and can be written to. Otherwise it has no stdin."""

    def __init__(self, stdout: Sink, stderr: Sink | Path) -> None:
        self._stdout, self._stderr = stdout, stderr
        self._transport: asyncio.SubprocessTransport | None = None
        self._reaper: asyncio.subprocess.Process | None = None
        self._lifeline: int | None = None  # the reaper acts when this closes
        self._exited, self._drained = asyncio.Event(), asyncio.Event()

    async def start(self, argv: Sequence[str], folder: Path, environ: Mapping[str, str]) -> None:
        """`stop` must follow, even if this fails."""
        program = str(folder / argv[0]) if "/" in argv[0] else argv[0]
        if not shutil.which(program, path=environ.get("PATH")):
            raise TillerError(f"Cannot run {program}: it is missing or not executable.")
        try:
            lifeline = await self._start_reaper()
            if isinstance(self._stderr, Path):
                script = [_SERVER, "sh", str(self._stderr)]
                stdin, stderr = subprocess.PIPE, lifeline
            else:
                script, stdin, stderr = [_COMMAND, "sh"], lifeline, subprocess.PIPE
            self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *("/bin/sh", "-c", *script, program, *argv[1:]),
                stdin=stdin,
                stderr=stderr,
                cwd=folder,
                env=environ,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise TillerError(f"Cannot run {program}: {error}.") from None

    def write(self, data: bytes) -> None:
        pipe = self._transport and self._transport.get_pipe_transport(0)
        if isinstance(pipe, asyncio.WriteTransport) and not pipe.is_closing():
            pipe.write(data)

    async def wait(self) -> int:
        """The exit status. What it wrote has been read, even if its children hold the pipes."""
        await self._exited.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._drained.wait(), _DRAIN_SECONDS)
        return (self._transport and self._transport.get_returncode()) or 0

    async def stop(self) -> None:
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None
        if self._reaper:
            await self._reaper.wait()
        if self._transport:
            await self.wait()
            self._transport.close()

    async def _start_reaper(self) -> int:
        read_end, self._lifeline = os.pipe()
        try:
            self._reaper = await asyncio.create_subprocess_exec(
                *(*paths.PYTHON, "-S", reaper.__file__),
                cwd="/",
                stdin=read_end,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        finally:
            os.close(read_end)
        return self._lifeline

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        sink = self._stdout if fd == 1 else self._stderr
        if callable(sink):
            sink(data)

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()
