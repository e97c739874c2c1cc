"""Decides when streamed text is painted."""

import asyncio
import time
from collections.abc import Callable

_FRAME = 1 / 30
# Text that arrives this fast scrolls past unread, and each frame redraws the whole screen.
_SLICE, _MOST_SLICES = 0.002, 5
_FLOOD = 4000  # characters a second
_FLOOD_FRAME = 1 / 10
_TORRENT = 9000  # Past this a frame shares no row with the last, so they come up to half as often.


class Pacer:
    """Holds a timer only while a frame is owed."""

    def __init__(
        self, paint: Callable[[], object], prepare: Callable[[float], bool] = lambda _: True
    ) -> None:
        """`prepare` does a frame's work ahead, until a time, and says whether it is done."""
        self._paint, self._prepare = paint, prepare
        self._slices = 0
        self._timer: asyncio.TimerHandle | None = None
        self._painted_at = 0.0
        self._interval = _FRAME
        self._characters = 0

    def soon(self, characters: int = 0) -> None:
        """Paint at the next frame, which after a quiet spell is now."""
        self._characters += characters
        if self._timer is None:
            self._arm(self._painted_at + self._interval - time.monotonic())

    def shortly(self) -> None:
        """Paint a frame from now, so that what passes quickly is not drawn at all."""
        if self._timer is None:
            self._arm(_FRAME)

    def now(self) -> None:
        """Paint as soon as the events that are already waiting have been taken in."""
        self.stop()
        self._arm(0)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _arm(self, delay: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(max(delay, 0), self._fire)

    def _fire(self) -> None:
        now = time.monotonic()
        if self._characters and self._slices < _MOST_SLICES and not self._prepare(now + _SLICE):
            self._slices += 1
            return self._arm(_SLICE / 2)  # in which a key can be answered
        self._slices = 0
        rate = self._characters / max(now - self._painted_at, _FRAME)
        in_a_flood = _FLOOD_FRAME * min(max(rate / _TORRENT, 1), 2)
        self._interval = in_a_flood if rate > _FLOOD else _FRAME
        self._timer, self._painted_at, self._characters = None, now, 0
        self._paint()
