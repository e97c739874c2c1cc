"""Time that Tiller spends suspended, as by Ctrl+Z, counts against no time limit.

Nothing can answer a stopped process. Every timeout reads the event loop's clock, so that clock
stands still instead.
"""

import asyncio
import signal
import threading
import time

_LONG_GAP, _OVERDUE, _DELIVERY = 1.0, 0.05, 0.1  # seconds


class _WakingClock:
    def __init__(self, loop: asyncio.BaseEventLoop) -> None:
        self._loop = loop
        self._reading = time.monotonic()
        self._skipped = 0.0

    def __call__(self) -> float:
        now = time.monotonic() - self._skipped
        if now - self._reading > _LONG_GAP and self._has_overslept(now):
            time.sleep(_DELIVERY)  # SIGCONT may have gone to a thread that has yet to run.
        self._reading = max(self._reading, time.monotonic() - self._skipped)
        return self._reading

    def _has_overslept(self, now: float) -> bool:
        timers: list[asyncio.TimerHandle] = getattr(self._loop, "_scheduled", [])
        return any(not timer.cancelled() and timer.when() < now - _OVERDUE for timer in timers)

    def resume(self, *_: object) -> None:
        """A stop gives no warning, so all the time since the last reading is left out."""
        self._skipped = time.monotonic() - self._reading


def leave_out_suspensions() -> None:
    """For the running loop. A program's own kind of loop, or handler of SIGCONT, is left alone."""
    loop, handler = asyncio.get_running_loop(), signal.getsignal(signal.SIGCONT)
    if not isinstance(loop, asyncio.BaseEventLoop) or isinstance(loop.time, _WakingClock):
        return
    free = handler == signal.SIG_DFL or isinstance(getattr(handler, "__self__", None), _WakingClock)
    if free and threading.current_thread() is threading.main_thread():
        loop.time = clock = _WakingClock(loop)  # type: ignore[method-assign]
        signal.signal(signal.SIGCONT, clock.resume)
