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
        if len(self._waiting) >= self._size and not isinstance(envelope.event, ev.Ended):
            last, dropped = self._waiting[-1].event, 1
            if isinstance(last, ev.Lagged):
                dropped += last.dropped
                self._waiting.pop()
            envelope = replace(envelope, event=ev.Lagged(dropped))
        self.put(envelope)

    async def room(self) -> None:
        while len(self._waiting) >= self._size:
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

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
