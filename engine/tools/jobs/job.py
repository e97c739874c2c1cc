"""A command that goes on after its call has returned."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from engine import paths
from engine.errors import TillerError
from engine.process.piped import set_within
from engine.tools.channel import LINE_BYTES
from engine.tools.jobs.scrollback import KEPT_BYTES, Scrollback
from engine.tools.output import spill_path
from engine.tools.processes import RunningCommand
from engine.tools.sandbox.layout import Grant

_SILENCE_SECONDS = 0.3
_PROMPT_SECONDS = 0.05  # output that only looks like a prompt goes on sooner than this


class Job:
    def __init__(
        self, command: str, child: RunningCommand, scrollback: Scrollback, grant: Grant | None
    ) -> None:
        self.command = command
        self.child = child
        self.scrollback = scrollback
        self.grant = grant  # None if it is not confined
        self.stopped = False
        self.private = False  # from a `!!command`
        self.file: Path | None = None  # where the output of a kept job goes
        self._file_read = 0
        self._began = time.monotonic()
        self._ended: float | None = None
        child.ended.add_done_callback(self._note_end)

    @property
    def running(self) -> bool:
        return not (self.stopped or self.child.ended.done())

    @property
    def seconds(self) -> float:
        return (self._ended or time.monotonic()) - self._began

    @property
    def state(self) -> str:
        if self.running:
            return "kept" if self.file else "active"
        if self.stopped or self.child.ended.cancelled():
            return "stopped"
        return f"exited({self.child.ended.result().status})"

    def output(self) -> str:
        self._catch_up()
        return self.scrollback.text()

    def news(self) -> str:
        self._catch_up()
        return self.scrollback.news(final=not self.running)

    async def settle(self, timeout: float, patience: float = _SILENCE_SECONDS) -> bool:
        """Wait for a prompt, silence or the end; `patience` for the first output. False if late."""
        scrollback = self.scrollback
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                quiet = _SILENCE_SECONDS if scrollback.has_news else patience
                while self.running and await self._changes_within(quiet):
                    quiet = _PROMPT_SECONDS if scrollback.at_prompt() else _SILENCE_SECONDS
                return True
        return False

    def keep(self, session_id: str) -> None:
        if self.file is None:
            file = spill_path(session_id, ".log")
            try:
                paths.write_private(file, so_far := self.scrollback.text().encode())
                self._file_read = len(so_far)
                self.child.set_free(file)
            except OSError as error:
                raise TillerError(f"Cannot keep the job: {error}.") from None
            self.file = file

    async def stop(self) -> None:
        await self.child.stop()

    async def _changes_within(self, seconds: float) -> bool:
        self.scrollback.changed.clear()
        return await set_within(self.scrollback.changed, seconds)

    def _catch_up(self) -> None:
        if self.file:
            with suppress(OSError), self.file.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                begun_anew = size < self._file_read
                file.seek(max(0 if begun_anew else self._file_read, size - KEPT_BYTES - 1))
                self.scrollback.feed(file.read(KEPT_BYTES + 1))
                self._file_read = file.tell()

    def _note_end(self, _: object) -> None:
        self._ended = time.monotonic()
        self.scrollback.changed.set()


class Shell(Job):
    """A job on a terminal."""

    # Tiller's own bash, in which nothing has been typed that could change what a line means.
    pristine = False

    def keep(self, session_id: str) -> None:
        raise TillerError("A shell cannot outlive Tiller, which holds its terminal.")

    def type(self, text: str) -> None:
        if self.child.channel.would_cut(text.encode()):
            raise TillerError(
                f"Nothing was typed: the terminal would cut a line at {LINE_BYTES:,} bytes. "
                "Send shorter lines, or put the text in a file."
            )
        self.scrollback.last_used = time.monotonic()
        self.child.channel.send(text.encode())

    async def stop(self) -> None:
        self.child.channel.close()  # an interactive shell ignores SIGTERM, but not a hangup
        await self.child.stop()
