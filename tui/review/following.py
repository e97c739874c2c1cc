"""Work in the background: reading files ahead, counting, and keeping up with a turn."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress

from engine.errors import TillerError
from tui.chat.tasks import Spawn
from tui.review.file import FileBlock
from tui.review.pane import ChangesPane
from tui.review.state import Review

_AHEAD = 3  # files beyond the screen
_SETTLE = 0.3  # seconds; calls come in bursts


class Follower:
    def __init__(
        self, review: Review, pane: ChangesPane, spawn: Spawn, draw: Callable[[], None]
    ) -> None:
        self._review, self._pane, self._spawn, self._draw = review, pane, spawn, draw
        self._tasks: dict[str, asyncio.Task[object]] = {}
        self._stopped = self._count_failed = False

    def start(self) -> None:
        self._once("watch", self._watch)

    def stop(self) -> None:
        self._stopped = True
        for task in self._tasks.values():
            task.cancel()

    def after_frame(self) -> None:
        """What is on screen comes first."""
        if self._unread():
            self._once("read", self._read)
        elif not self._review.changes.counted and not self._count_failed:
            self._once("count", self._count)

    def _once(self, name: str, work: Callable[[], Coroutine[object, None, None]]) -> None:
        if not self._stopped and (name not in self._tasks or self._tasks[name].done()):
            self._tasks[name] = self._spawn(work())

    def _unread(self) -> FileBlock | None:
        sight, blocks = self._pane.in_sight, self._review.blocks
        near = (*sight, *range(sight.stop, sight.stop + _AHEAD), sight.start - 1) if sight else ()
        found = (blocks[at] for at in near if 0 <= at < len(blocks))
        return next((block for block in found if block.stale and not block.collapsed), None)

    async def _read(self) -> None:
        while block := self._unread():
            await self._review.read(block)
        self.after_frame()

    async def _count(self) -> None:
        try:
            while not self._review.changes.counted:
                await self._review.catch_up()
                self._draw()
        except TillerError:  # What the reader asks for next meets that fault too.
            self._count_failed = True

    async def _watch(self) -> None:
        session = self._review.session

        def course() -> object:
            return (
                session.conversation.activity,
                session.conversation.messages,
                len(session.prompts),
            )

        def has_news() -> bool:
            return course() != known

        known = course()
        while not session.ended:
            await session.until(has_news)
            self._draw()
            await asyncio.sleep(_SETTLE)
            known = course()
            with suppress(TillerError):
                await self._review.catch_up()
            self._draw()
