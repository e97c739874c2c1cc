"""A process that does one job for Tiller and dies with it. `worker.py` is its other side."""

import asyncio
import contextlib
import signal
import tempfile
from asyncio.subprocess import PIPE, Process
from typing import IO, Self

import msgspec

from engine import paths
from engine.errors import TillerError
from engine.protocol.views import Progress
from engine.providers.local.messages import Failure, InstallJob, Message, Ready, ServeJob, Working
from engine.providers.model import Report

_EXIT_SECONDS = 1
_LOG_TAIL_BYTES = 4096
_LOG_TAIL_LINES = 4


class ChildFailed(TillerError):
    """The job was not done."""


class Child:
    def __init__(self, process: Process, log: IO[bytes]) -> None:
        self._process = process
        self._log = log

    @classmethod
    async def start(cls, module: str, job: InstallJob | ServeJob) -> Self:
        """The job travels on stdin: other users can read a command line."""
        try:
            log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - lives as long as the process
            process = await asyncio.create_subprocess_exec(
                *paths.PYTHON,
                "-m",
                f"{__package__}.{module}",
                stdin=PIPE,
                stdout=PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl+C in the terminal is meant for Tiller
            )
        except OSError as error:
            raise ChildFailed(f"Its process did not start: {error}.") from error
        assert process.stdin
        process.stdin.write(msgspec.json.encode(job) + b"\n")
        return cls(process, log)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def ready(self, report: Report) -> Ready:
        """Pass progress on until the job is done."""
        assert self._process.stdout
        decoder = msgspec.json.Decoder(Message)
        async for line in self._process.stdout:
            match decoder.decode(line):
                case Working(text, done, total):
                    report(Progress(text, done, total))
                case Failure(message):
                    raise ChildFailed(f"{message}{self._last_words()}")
                case Ready() as ready:
                    return ready
        await self._process.wait()
        raise ChildFailed(self.cause_of_death())

    async def has_died(self) -> bool:
        """Its sockets close a moment before its exit is known."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        return not self.alive

    def cause_of_death(self) -> str:
        code = self._process.returncode
        if code == -signal.SIGKILL:
            return "Its process was killed, perhaps for lack of memory. Try a smaller model."
        if code == -signal.SIGILL:
            return "This CPU lacks instructions that it needs (AVX2 on x86-64). Try Ollama."
        return f"Its process ended with status {code}.{self._last_words()}"

    async def stop(self) -> None:
        self._log.close()
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
        await self._process.communicate(b"")  # closes the pipes too

    def _last_words(self) -> str:
        if self._log.closed:
            return ""
        self._log.seek(max(0, self._log.seek(0, 2) - _LOG_TAIL_BYTES))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return "".join(f"\n  {line}" for line in lines[-_LOG_TAIL_LINES:])
