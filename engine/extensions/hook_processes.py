"""Runs hook commands so that none outlives its time, its turn or Tiller."""

import asyncio
import os
import shutil
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.tools import reaper
from engine.tools.lifeline import GATED, Lifeline

MAX_OUTPUT_BYTES = 2_000_000
_DRAIN_SECONDS = 0.2


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: bytes  # cut one byte past MAX_OUTPUT_BYTES
    stderr: bytes


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.streams = {1: bytearray(), 2: bytearray()}
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self.streams[fd] += data[: MAX_OUTPUT_BYTES + 1 - len(self.streams[fd])]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class HookProcesses:
    def __init__(self) -> None:
        self._lifeline = Lifeline()
        self._lingering: list[asyncio.SubprocessTransport] = []

    async def run(
        self, command: str, stdin: bytes, cwd: Path, environ: Mapping[str, str], timeout: float
    ) -> Finished:
        """Raises TimeoutError. What the hook leaves in the background runs until `close`."""
        self._lifeline.open()
        shell = shutil.which("bash") or "/bin/sh"
        transport, output = await asyncio.get_running_loop().subprocess_exec(
            _Output, *GATED, shell, "-c", command, cwd=cwd, env=environ, start_new_session=True
        )
        session, pipe = transport.get_pid(), transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        self._lifeline.tell("started", session)
        try:
            pipe.write(b"\n" + stdin)
            pipe.close()
            async with asyncio.timeout(timeout):
                await output.exited.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    await output.closed.wait()
            left = await asyncio.to_thread(reaper.members, session, True)
        except (TimeoutError, asyncio.CancelledError):
            await asyncio.shield(self._kill(transport, output))
            raise
        self._lifeline.tell("exited" if left else "over", session)
        self._lifeline.close_if_idle()
        if left:
            self._lingering.append(transport)
        else:
            transport.close()
        stdout, stderr = map(bytes, output.streams.values())
        return Finished(transport.get_returncode() or 0, stdout, stderr)

    def close(self) -> None:
        """Has the reaper stop what is left, without waiting for it."""
        while self._lingering:
            self._lingering.pop().close()
        self._lifeline.close()

    async def _kill(self, transport: asyncio.SubprocessTransport, output: _Output) -> None:
        session = transport.get_pid()
        with suppress(OSError):
            os.killpg(session, signal.SIGKILL)
        for pid in await asyncio.to_thread(reaper.members, session, output.exited.is_set()):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        with suppress(TimeoutError):
            await asyncio.wait_for(output.exited.wait(), _DRAIN_SECONDS)
        self._lifeline.tell("over", session)
        self._lifeline.close_if_idle()
        transport.close()
