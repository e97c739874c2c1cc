"""A process that does one job for Tiller and dies with it. `worker.py` is its other side."""

import asyncio
import signal
from collections.abc import Mapping

import msgspec

from engine import paths
from engine.errors import TillerError, cause_of
from engine.process.lines import LineSplitter
from engine.process.piped import PipedChild, set_within
from engine.protocol.views import Progress
from engine.providers.local.messages import Failure, InstallJob, Message, Ready, ServeJob, Working
from engine.providers.model import Report

_EXIT_SECONDS = 1
_LOG_TAIL_BYTES = 4096
_LOG_TAIL_LINES = 4


class WorkerFailed(TillerError):
    """The job was not done."""


class WorkerProcess:
    def __init__(self) -> None:
        self._child = PipedChild(self._feed, self._note, grace=0)
        self._splitter = LineSplitter()
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()  # None once it has exited
        self._log_tail = b""

    @property
    def alive(self) -> bool:
        return self._child.status is None

    async def do(
        self, module: str, job: InstallJob | ServeJob, report: Report, environ: Mapping[str, str]
    ) -> Ready:
        """Passes progress on until the job is done. `stop` must follow, even if this fails."""
        try:
            await self._child.start(
                (*paths.PYTHON, "-m", f"{__package__}.{module}"), environ=environ
            )
        except OSError as error:
            raise WorkerFailed(f"Its process did not start: {cause_of(error)}.") from error
        # The job travels on stdin: other users can read a command line.
        self._child.write(msgspec.json.encode(job) + b"\n")
        ending = asyncio.create_task(self._child.wait())
        ending.add_done_callback(lambda _: self._lines.put_nowait(None))
        decoder = msgspec.json.Decoder(Message)
        try:
            while line := await self._lines.get():
                match decoder.decode(line):
                    case Working(text, done, total):
                        report(Progress(text, done, total))
                    case Failure(message):
                        await set_within(self._child.exited, _EXIT_SECONDS)  # for its last words
                        raise WorkerFailed(f"{message}{self._last_words()}")
                    case Ready() as ready:
                        return ready
        finally:
            ending.cancel()
        raise WorkerFailed(self.cause_of_death())

    async def has_died(self) -> bool:
        """Its sockets close a moment before its exit is known."""
        return await set_within(self._child.exited, _EXIT_SECONDS)

    def cause_of_death(self) -> str:
        code = self._child.status
        if code == -signal.SIGKILL:
            return "Its process was killed, perhaps for lack of memory. Try a smaller model."
        if code == -signal.SIGILL:
            return "This CPU lacks instructions that it needs (AVX2 on x86-64). Try Ollama."
        return f"Its process ended with status {code}.{self._last_words()}"

    async def stop(self) -> None:
        await self._child.stop()

    def _feed(self, data: bytes) -> None:
        for line in self._splitter.feed(data):
            self._lines.put_nowait(line)

    def _note(self, data: bytes) -> None:
        self._log_tail = (self._log_tail + data)[-_LOG_TAIL_BYTES:]

    def _last_words(self) -> str:
        lines = self._log_tail.decode(errors="replace").strip().splitlines()
        return "".join(f"\n  {line}" for line in lines[-_LOG_TAIL_LINES:])
