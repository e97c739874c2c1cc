"""One run of a language server, from its start to whatever ends it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.extensions.lsp.checker import Checker
from engine.extensions.lsp.connection import Broken, Declined, Silent
from engine.extensions.lsp.dialogue import Dialogue
from engine.extensions.lsp.finding import Found
from engine.faults import explain
from engine.process.piped import PipedChild
from engine.tools.sandbox.read_only import Enclosure

Topic = Literal["slow", "fault", "declined"]  # Each is told once, and none after a fault.

_LOGGED_BYTES = 2_000_000  # of one run's stderr: masking more would hold up the chat
_GRACE_SECONDS = 0.5


class Server:
    """`enclose` blocks. It raises TillerError if the server may not start."""

    def __init__(
        self,
        found: Found,
        roots: Sequence[Path],
        environ: Mapping[str, str],
        enclose: Callable[[], Enclosure],
        log: LogFile,
        tell: Callable[[str, Topic], None],
    ) -> None:
        self.found = found
        self._started = False  # it has answered `initialize`
        self.worth_restarting = False
        self.failure: str | None = None
        self._log, self._tell, self._logged = log, tell, 0
        self._child = PipedChild(self._feed, self._note, grace=_GRACE_SECONDS)
        self.dialogue = Dialogue(self._child.write, found.config, roots, self._declined)
        self.checker = Checker(self.dialogue)
        self._task = asyncio.create_task(self._live(roots[0], environ, enclose))

    async def settled(self) -> None:
        """Until it has caught up with the files, or failed."""
        if not self.failure:
            await self.checker.caught_up.wait()

    async def stop(self) -> None:
        if not self.failure:
            self._end(f"The language server {self.found.name} has been stopped.")
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _live(
        self, cwd: Path, environ: Mapping[str, str], enclose: Callable[[], Enclosure]
    ) -> None:
        tasks: list[asyncio.Task[object]] = []
        try:
            await self._spawn(cwd, environ, enclose)
            tasks += map(asyncio.create_task, (self._serve(), self._watch(), self._hear_failure()))
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        except Exception as error:
            self._fail(error)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._child.stop()

    async def _spawn(
        self, cwd: Path, environ: Mapping[str, str], enclose: Callable[[], Enclosure]
    ) -> None:
        making = asyncio.get_running_loop().run_in_executor(None, enclose)
        try:
            enclosure = await asyncio.shield(making)
            variables = {**environ, **enclosure.variables, **self.found.config.env}
            await self._child.start(
                [*enclosure.wrapper, *self.found.argv],
                cwd,
                {name: value for name, value in variables.items() if value is not None},
                enclosure.descriptors,
            )
        finally:
            making.add_done_callback(
                lambda made: None if made.exception() else made.result().close()
            )

    async def _serve(self) -> None:
        await self.dialogue.initialize()
        self._started = True
        await self.checker.run()

    async def _watch(self) -> None:
        status = await self._child.wait()
        last_words = self._log.tail().rpartition("\n")[2][:200] if self._logged else ""
        raise Broken(f"exited with status {status}" + (last_words and f' ("{last_words}")'))

    async def _hear_failure(self) -> None:
        await self.dialogue.connection.failed.wait()
        self.dialogue.connection.require_alive()

    def _end(self, failure: str) -> None:
        self.failure = failure
        self.dialogue.connection.fail(Broken("has stopped"))
        self.checker.caught_up.set()

    def _fail(self, error: Exception) -> None:
        name, advice = self.found.name, ""
        if isinstance(error, Broken):
            self.worth_restarting = self._started and not isinstance(error, Silent)
            then = "Tiller tries it twice more" if self.worth_restarting else "It stays off"
            failure = f"The language server {name} {error}."
            advice = f" {then}. Its log is {self._log.path}."
        else:
            expected = isinstance(error, TillerError | OSError | ValueError)
            why = str(error) if expected else explain(error)
            failure = f"The language server {name} is not running. {why}"
        self._log.note(failure)
        self._end(failure)
        self._tell(failure + advice, "slow" if isinstance(error, Silent) else "fault")

    def _declined(self, path: Path, error: Declined) -> None:
        text = f"The language server {self.found.name} could not check {path.name}: {error}"
        self._log.note(text)
        self._tell(text, "declined")

    def _feed(self, data: bytes) -> None:
        self.dialogue.connection.feed(data)

    def _note(self, data: bytes) -> None:
        self.dialogue.connection.admit(len(data))
        if self._logged < _LOGGED_BYTES:
            self._logged += len(data)
            self._log.write(data)
