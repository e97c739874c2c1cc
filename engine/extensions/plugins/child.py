"""A plugin's process. It ends, with all that it started, however Tiller ends."""

import asyncio
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine.errors import TillerError
from engine.masking import Masker
from engine.tools.lifeline import GATED, Lifeline

Sink = Callable[[bytes], None]

_DRAIN_SECONDS = 0.2


class Child(asyncio.SubprocessProtocol):
    """With a file for `stderr` it is a server, and can be written to. Otherwise it has no stdin."""

    def __init__(self, stdout: Sink, stderr: Sink | Path) -> None:
        self._stdout, self._stderr = stdout, stderr
        self._transport: asyncio.SubprocessTransport | None = None
        self._masker = Masker({})
        self._lifeline = Lifeline()
        self._exited, self._drained = asyncio.Event(), asyncio.Event()

    async def start(self, argv: Sequence[str], folder: Path, environ: Mapping[str, str]) -> None:
        """`stop` must follow, even if this fails."""
        program = str(folder / argv[0]) if "/" in argv[0] else argv[0]
        if not shutil.which(program, path=environ.get("PATH")):
            raise TillerError(f"Cannot run {program}: it is missing or not executable.")
        self._masker.add_variables(environ)
        try:
            self._lifeline.open()
            self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *(*GATED, program, *argv[1:]),
                cwd=folder,
                env=environ,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise TillerError(f"Cannot run {program}: {error}.") from None
        self._lifeline.tell("started", self._transport.get_pid())
        self.write(b"\n")
        if callable(self._stderr) and (stdin := self._transport.get_pipe_transport(0)):
            stdin.close()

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
        await self._lifeline.aclose()
        if self._transport:
            await self.wait()
            self._transport.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        sink = self._stdout if fd == 1 else self._stderr
        if callable(sink):
            sink(data)
        else:
            with suppress(OSError), sink.open("ab") as log:
                log.write(self._masker.mask_bytes(data))

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()
