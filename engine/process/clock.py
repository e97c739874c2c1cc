"""Time that Tiller spends suspended, as by Ctrl+Z, counts against no time limit.

Nothing can answer a stopped process. Every timeout reads the event loop's clock, so that clock
stands still instead.
"""

import asyncio
import signal
import threading
import time


class _WakingClock:
    def __init__(self) -> None:
        self._reading = time.monotonic()
        self._skipped = 0.0

    def __call__(self) -> float:
        self._reading = max(self._reading, time.monotonic() - self._skipped)
        return self._reading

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
        loop.time = clock = _WakingClock()  # type: ignore[method-assign]
        signal.signal(signal.SIGCONT, clock.resume)
