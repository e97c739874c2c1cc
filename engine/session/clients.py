"""A client's bounded view of the events. A slow one loses events, and never holds up the rest."""

import asyncio
from collections import deque
from typing import Self

from msgspec.structs import replace

from engine.protocol.events import Attached, Ended, Envelope, Lagged
from engine.protocol.views import ClientMeta

BUFFERED_EVENTS = 1024


class Client:
    def __init__(self, client_id: int, meta: ClientMeta) -> None:
        self.id, self.meta = client_id, meta
        self._buffer: deque[Envelope] = deque()
        self._arrived = asyncio.Event()
        self._over = False

    def deliver(self, envelope: Envelope) -> None:
        vital = isinstance(envelope.event, Ended | Attached)
        if len(self._buffer) >= BUFFERED_EVENTS and not vital:
            dropped = 1
            if isinstance(last := self._buffer[-1].event, Lagged):
                dropped += last.dropped
                self._buffer.pop()
            envelope = replace(envelope, event=Lagged(dropped))
        self._buffer.append(envelope)
        self._arrived.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Envelope:
        while not self._buffer:
            if self._over:
                raise StopAsyncIteration
            self._arrived.clear()
            await self._arrived.wait()
        envelope = self._buffer.popleft()
        self._over = self._over or isinstance(envelope.event, Ended)
        return envelope
