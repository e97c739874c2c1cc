"""A command that goes on after its call has returned."""

import asyncio
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from engine import paths
from engine.errors import TillerError, cause_of
from engine.process.piped import set_within
from engine.process.waiting import LOST
from engine.tools.channel import LINE_BYTES
from engine.tools.jobs.errors import Errors
from engine.tools.jobs.scrollback import Scrollback
from engine.tools.jobs.tail import Tail
from engine.tools.output import spill_path
from engine.tools.running import RunningCommand
from engine.tools.sandbox.layout import Grant
from engine.tools.workspace import real

PROMPT = "tiller$ "
_SILENCE_SECONDS = 0.3
_PROMPT_SECONDS = 0.05  # output that only looks like a prompt goes on sooner than this
_REACTION_SECONDS = 1.2  # that a watcher may take to notice a change, or a server to start
_RESTART_SECONDS = 3.0
_UNMOVED_CHANGES = 2  # after so many with no reaction, it probably watches nothing
_RESTARTING = re.compile(r"(?i)(?:start|load|build|compil|bundl)ing\b")

Stopper = Literal["model", "user", "idleness", "closing"]


class Job:
    """It runs until the last of its processes has gone."""

    def __init__(
        self, command: str, child: RunningCommand, scrollback: Scrollback, grant: Grant | None
    ) -> None:
        self.number = 0  # until it is in the table
        self.command = command
        self.folder = child.folder
        self.child = child
        self.scrollback = scrollback
        self.grant = grant  # None if it is not confined
        self.began = time.time()
        self.stopped_by: Stopper | None = None
        self.private = False  # from a `!!command`
        self.wakes = True  # its end is worth a turn
        self.introduced = True  # this session's model has heard of it
        self.end_told = False
        self.kept_in: Tail | None = None  # where the output goes, if it is to outlive Tiller
        self.log: Tail | None = None  # where the command itself sends its output
        self.errors = Errors()
        self._ended: float | None = None
        self._unmoved = 0

    @property
    def running(self) -> bool:
        return not (self.stopped_by or self._ended)

    @property
    def seconds(self) -> float:
        return max((self._ended or time.time()) - self.began, 0)

    @property
    def state(self) -> str:
        if self.running:
            return "kept" if self.kept_in else "active"
        if self.stopped_by or self.child.ended.cancelled():
            return "stopped"
        ended = self.child.ended.result()
        # The status of a line says nothing of what it left running.
        unknown = ended.status == LOST or (ended.background and not ended.status)
        return "ended" if unknown else f"exited({ended.status})"

    async def run_out(self) -> None:
        await asyncio.wait([self.child.ended])
        if not isinstance(self, Shell):
            await self.child.emptied()
        self._ended = time.time()
        self.scrollback.changed.set()

    def output(self) -> str:
        self._catch_up()
        return self.scrollback.text()

    def news(self) -> str:
        self._catch_up()
        return self.scrollback.news(final=not self.running)

    def new_errors(self) -> str:
        """Of the output that the model has not read."""
        self._catch_up()
        if errors := self.errors.new_in(self.scrollback.unvetted()):
            self._unmoved = 0
        return errors

    async def settle(self, timeout: float, patience: float = _SILENCE_SECONDS) -> bool:
        """Wait for a prompt, silence or the end; `patience` for the first output. False if late."""
        scrollback = self.scrollback
        self._catch_up()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                quiet = _SILENCE_SECONDS if scrollback.has_news else patience
                while self.running and await self._changes_within(quiet):
                    quiet = _PROMPT_SECONDS if scrollback.at_prompt() else _SILENCE_SECONDS
                return True
        return False

    async def react(self) -> None:
        """Files have changed: wait while it says what it makes of that."""
        self._catch_up()
        began, heeds = time.monotonic(), self._unmoved < _UNMOVED_CHANGES
        quiet = _REACTION_SECONDS if heeds else _PROMPT_SECONDS
        self._unmoved += 1
        while self.running and quiet > 0 and await self._changes_within(quiet):
            self._unmoved, spent = 0, time.monotonic() - began
            if _RESTARTING.search(self.scrollback.last_line()):
                quiet = min(_REACTION_SECONDS, _RESTART_SECONDS - spent)
            else:
                quiet = _SILENCE_SECONDS if spent < _REACTION_SECONDS else 0

    def keep(self, session_id: str) -> Path:
        if self.kept_in is None:
            file = real(spill_path(session_id, ".log"))
            try:
                paths.write_private(file, so_far := self.scrollback.text().encode())
                self.child.set_free(file)
            except OSError as error:
                raise TillerError(f"Cannot keep the job: {cause_of(error)}.") from None
            self.kept_in = Tail(file, len(so_far))
        return self.kept_in.path

    async def stop(self) -> None:
        await self.child.stop()

    async def _changes_within(self, seconds: float) -> bool:
        changed = self.scrollback.changed
        changed.clear()
        # A file does not say when it has grown.
        looks = max(round(seconds / _SILENCE_SECONDS), 1) if self.kept_in or self.log else 1
        for _ in range(looks):
            await set_within(changed, seconds / looks)
            self._catch_up()
            if changed.is_set():
                return True
        return False

    def _catch_up(self) -> None:
        for tail in (self.kept_in, self.log):
            if tail and (data := tail.news()):
                self.scrollback.feed(data)


class Shell(Job):
    """A job on a terminal."""

    plain = False  # Tiller's own bash, not a command of the model's
    pristine = False  # and nothing has been typed in it that could change what a line means

    @property
    def at_own_prompt(self) -> bool:
        return self.plain and self.scrollback.ends_with(PROMPT)

    def keep(self, session_id: str) -> Path:
        raise TillerError("A shell cannot outlive Tiller, which holds its terminal. Use /detach.")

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
