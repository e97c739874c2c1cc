"""A program that Tiller talks to over pipes. Neither it nor what it starts outlives Tiller.

The launchers of asyncio and of the MCP SDK leave children behind after kill -9, and miss the exit
of a program whose child still holds the pipes.
"""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from engine.process import reaper
from engine.process.lifeline import Lifeline, gate_for

Sink = Callable[[bytes], None]

STDIN, STDOUT, STDERR = range(3)
DRAIN_SECONDS = 0.2  # after an exit, for the output that is still on its way


async def set_within(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


@cache
def _shared_lifeline(thread: int) -> Lifeline:
    """One reaper for all the children of an event loop."""
    return Lifeline()


class Capture:
    """A sink that keeps the start of a stream."""

    def __init__(self, limit: int) -> None:
        self.data = bytearray()
        self.lost = 0
        self._limit = limit

    def __call__(self, data: bytes) -> None:
        room = self._limit - len(self.data)
        self.data += data[:room]
        self.lost += len(data[room:])


class PipedChild(asyncio.SubprocessProtocol):
    def __init__(
        self,
        stdout: Sink,
        stderr: Sink = lambda _: None,
        *,
        grace: float = reaper.GRACE_SECONDS,
        keeper: Lifeline | None = None,
    ) -> None:
        """`grace` is the time between SIGTERM and SIGKILL.

        With a `keeper`, what `run` leaves in the background goes on until that lifeline is closed.
        """
        self.exited = asyncio.Event()
        self.hung_up = asyncio.Event()  # it has exited, or its stdin or stdout is closed
        self.lingers = False  # `run` has left something in the background
        self._sinks = {STDOUT: stdout, STDERR: stderr}
        self._grace, self._kept = grace, keeper is not None
        self._lifeline = keeper or _shared_lifeline(threading.get_ident())
        self._transport: asyncio.SubprocessTransport | None = None
        self._drained = asyncio.Event()

    @property
    def status(self) -> int | None:
        """None until it exits. Negative for a signal, and 126 or 127 if it could not be run."""
        return self._transport.get_returncode() if self._transport else None

    async def start(
        self,
        argv: Sequence[str],
        cwd: Path | None = None,
        environ: Mapping[str, str] | None = None,
        inherited: Sequence[int] = (),
    ) -> None:
        """`stop` must follow, even if this raises OSError or ValueError."""
        self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *gate_for(environ),
            *argv,
            cwd=cwd,
            env=environ,
            start_new_session=True,
            pass_fds=inherited,
        )
        self._lifeline.tell("started", self._transport.get_pid())
        self.write(b"\n")

    async def run(
        self,
        argv: Sequence[str],
        cwd: Path | None = None,
        environ: Mapping[str, str] | None = None,
        *,
        input: bytes = b"",
        timeout: float | None = None,
    ) -> int:
        """From its start to its exit status. A TimeoutError, or cancelling, stops it."""
        try:
            await self.start(argv, cwd, environ)
            assert self._transport
            self.write(input)
            self.close_pipe(STDIN)
            async with asyncio.timeout(timeout):
                await self.exited.wait()
            status, session = await self.wait(), self._transport.get_pid()
            left = await asyncio.to_thread(reaper.members, session, True) if self._kept else []
            if left:
                self._lifeline.tell("exited", session)
                self.lingers = True
            return status
        finally:
            if not self.lingers:
                await asyncio.shield(self._end())
            self._lifeline.close_if_idle()

    def write(self, data: bytes) -> None:
        pipe = self._transport and self._transport.get_pipe_transport(STDIN)
        if isinstance(pipe, asyncio.WriteTransport) and not pipe.is_closing():
            pipe.write(data)

    def close_pipe(self, fd: int) -> None:
        if self._transport and (pipe := self._transport.get_pipe_transport(fd)):
            pipe.close()

    async def wait(self) -> int:
        """The exit status. What it wrote has been read, even if its children hold the pipes."""
        await self.exited.wait()
        await set_within(self._drained, DRAIN_SECONDS)
        return self.status or 0

    async def stop(self) -> None:
        await self._end()
        if not self._lifeline.sessions:
            await self._lifeline.aclose()

    def close(self) -> None:
        """Lets go of its pipes."""
        if transport := self._transport:
            transport.close()

    async def _end(self) -> None:
        if self._transport:
            session = self._transport.get_pid()
            await asyncio.to_thread(reaper.stop, {session: self.exited.is_set()}, None, self._grace)
            await set_within(self._drained, DRAIN_SECONDS)
            self._lifeline.tell("over", session)
            self.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._sinks[fd](data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != STDERR:
            self.hung_up.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.hung_up.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()
