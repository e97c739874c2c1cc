"""Background work whose failure is reported, while the session goes on."""

import asyncio
import traceback
from collections.abc import Callable, Coroutine
from typing import Any

from engine.errors import TillerError
from engine.faults import explain
from engine.process.tasks import track

Spawn = Callable[[Coroutine[Any, Any, object]], asyncio.Task[object]]


class Tasks:
    def __init__(self, say: Callable[[str], None]) -> None:
        self.changed = asyncio.Event()  # set whenever one ends
        self.faults: dict[str, BaseException] = {}  # by where they were raised
        self._say = say
        self._running: set[asyncio.Task[object]] = set()

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def spawn(self, job: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        task = track(self._running, job)
        task.add_done_callback(self._finish)
        return task

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def report(self, error: BaseException, *, once: bool = True) -> None:
        """`once` is for a fault in drawing, which showing it may well raise again."""
        if isinstance(error, TillerError):
            return self._say(str(error))
        place = "".join(traceback.format_tb(error.__traceback__)[-1:])
        if not (once and place in self.faults):
            self.faults[place] = error
            self._say(explain(error))

    def _finish(self, task: asyncio.Task[object]) -> None:
        self.changed.set()
        if not task.cancelled() and (error := task.exception()):
            self.report(error, once=False)
