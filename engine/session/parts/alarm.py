"""Has the actor take a step at a given time of day."""

import asyncio

from engine.log.store import now_ms
from engine.session.step import JobGroup

_LONGEST_SLEEP_MS = 300_000  # A timer stands still while the machine sleeps.


class Alarm:
    def __init__(self, jobs: JobGroup) -> None:
        self._jobs = jobs
        self._set: set[int] = set()

    def ring_by(self, at_ms: int) -> None:
        """It may ring sooner, so whoever waits looks at the clock and sets it again."""
        if not any(each <= at_ms for each in self._set):
            self._set.add(at_ms := min(at_ms, now_ms() + _LONGEST_SLEEP_MS))
            self._jobs.start(
                lambda: asyncio.sleep((at_ms - now_ms()) / 1000), lambda _: self._set.discard(at_ms)
            )
