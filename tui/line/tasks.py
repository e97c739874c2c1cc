"""Background work whose failure is reported, while the session goes on."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from engine.faults import explain


class Tasks:
    def __init__(self, report: Callable[[str], None]) -> None:
        self.changed = asyncio.Event()  # set whenever one ends
        self._report = report
        self._running: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._running.add(task)
        task.add_done_callback(self._finish)
        return task

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        self.changed.set()
        if not task.cancelled() and (error := task.exception()):
            self._report(explain(error))
