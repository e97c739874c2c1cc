"""Follows confined commands until nothing of them runs, and has what they left behind checked."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from engine.errors import TillerError
from engine.tools.running import RunningCommand
from engine.tools.sandbox.layout import Grant
from engine.tools.sandbox.leftovers import Leftovers
from engine.tools.sandbox.protected_files import ProtectedFiles

TICK_SECONDS = 0.5
_STOPPED = (
    "What this line left running was stopped, since git's settings were open to it. "
    "Start that in a call of its own."
)


class Followed(Struct):
    grant: Grant
    files: ProtectedFiles | None  # until they have been checked
    attended: bool  # a call waits for it, and will settle it


class Aftermath:
    def __init__(self, leftovers: Leftovers, tell_user: Callable[[str], None]) -> None:
        self.live: dict[RunningCommand, Followed] = {}
        self.on_tick: Callable[[], None] = lambda: None
        self._last_end: float | None = None  # of a command, since the last search
        self.users_commands = 0  # while one runs unconfined, nothing tells whose a change is
        self._leftovers, self._tell_user = leftovers, tell_user
        self._untold: list[str] = []
        self._ticking: asyncio.Task[None] | None = None

    def follow(self, child: RunningCommand, followed: Followed) -> None:
        self.live[child] = followed
        if not self._ticking or self._ticking.done():
            self._ticking = asyncio.create_task(self._tick())

    def report(self, notes: list[str]) -> None:
        """Of no command in particular. The model reads them with its next result."""
        self._untold += notes
        for note in notes:
            self._tell_user(note)

    def take_untold(self) -> list[str]:
        untold, self._untold = self._untold, []
        return untold

    def leave(self, child: RunningCommand) -> None:
        if child in self.live:
            self.live[child].attended = False

    async def settle(self, child: RunningCommand, search: bool) -> list[str]:
        """Once the command has exited. Gives what was taken back."""
        if not (followed := self.live.get(child)):
            return []
        notes = []
        if followed.grant.for_git and not child.over:
            await child.stop()
            notes.append(_STOPPED)
        files, followed.files = followed.files, None
        over = child.over and self.live.pop(child, None) is not None

        def check() -> list[str]:
            try:
                found = self._leftovers.search() if search else self._leftovers.sweep()
                return found + (files.sweep() if files else [])
            finally:
                if over:
                    self._leftovers.end()

        if over or files:
            self._last_end = time.monotonic()
        return notes + await asyncio.to_thread(check)

    async def aclose(self) -> None:
        """Once the commands have been stopped."""
        if self._ticking:
            self._ticking.cancel()
        for child in list(self.live):
            child.over = True
            self.report(await self.settle(child, search=False))
        if self._leftovers.search_due:
            self.report(await asyncio.to_thread(self._leftovers.search))

    async def _tick(self) -> None:
        while self.live or self._last_end:
            await asyncio.sleep(TICK_SECONDS)
            self.on_tick()
            with suppress(OSError, TillerError):  # the next command's own check will say why
                if not self.users_commands:
                    await self._look()
        self.on_tick()

    async def _look(self) -> None:
        for child, followed in list(self.live.items()):
            if child.ended.done() and not followed.attended:
                if not child.over:
                    await child.survivors()
                self.report(await self.settle(child, search=False))
        # What an attended command did is for its own result to tell.
        if not any(followed.attended for followed in self.live.values()):
            quiet = self._last_end and time.monotonic() - self._last_end >= TICK_SECONDS
            self._last_end = None if quiet else self._last_end
            look = self._leftovers.search if quiet else self._leftovers.sweep
            self.report(await asyncio.to_thread(look))
