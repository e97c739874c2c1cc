"""Events on their way from one task to another."""

import asyncio
from collections import deque
from typing import Self

from msgspec.structs import replace

from engine.protocol import events as ev


class EventQueue:
    """When it is full, its writer either waits for `room` or uses `put_or_lag`."""

    def __init__(self, size: int) -> None:
        self._size: float = size
        self._waiting: deque[ev.Envelope] = deque()
        self._changed = asyncio.Event()
        self._closed = False

    def put(self, envelope: ev.Envelope) -> None:
        self._waiting.append(envelope)
        self._changed.set()

    def put_or_lag(self, envelope: ev.Envelope) -> None:
        if not self.full or isinstance(envelope.event, ev.Ended):
            self.put(envelope)
        elif not self._count_dropped():
            self.put(replace(envelope, event=ev.Lagged(1)))

    @property
    def full(self) -> bool:
        return len(self._waiting) >= self._size

    def take_waiting(self) -> list[ev.Envelope]:
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    async def room(self) -> None:
        while self.full:
            await self._change()

    def lift_limit(self) -> None:
        self._size = float("inf")
        self._changed.set()

    def close(self) -> None:
        """The events end after those that are waiting."""
        self._closed = True
        self._changed.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ev.Envelope:
        while not self._waiting:
            if self._closed:
                raise StopAsyncIteration
            await self._change()
        self._changed.set()
        return self._waiting.popleft()

    def _count_dropped(self) -> bool:
        """Add one to the `lagged` at the end of the queue. False if that ends otherwise."""
        if self._waiting and isinstance(lag := (last := self._waiting[-1]).event, ev.Lagged):
            self._waiting[-1] = replace(last, event=ev.Lagged(lag.dropped + 1))
            return True
        return False

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
