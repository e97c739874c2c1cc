"""Who is attached, who owns input, and each client's bounded view of the events."""

import asyncio
from collections import deque
from typing import Self

from msgspec.structs import replace

from engine.protocol import events as ev
from engine.protocol.views import AttachMode, ClientMeta

BUFFERED_EVENTS = 1024
HOST = 0  # the sender of commands that come from no client
NOBODY = -1  # the id of a buffer that no session knows


class Client:
    """A slow one loses events, and never holds up the rest."""

    def __init__(self, client_id: int) -> None:
        self.id = client_id
        self.meta = ClientMeta("server")
        self.mode: AttachMode = "observe"
        self._buffer: deque[ev.Envelope] = deque()
        self._arrived = asyncio.Event()
        self._over = False

    def deliver(self, envelope: ev.Envelope) -> None:
        vital = isinstance(envelope.event, ev.Attached) or self._is_last(envelope.event)
        vital = vital or self._answers(envelope.event)
        if len(self._buffer) >= BUFFERED_EVENTS and not vital:
            dropped = 1
            if isinstance(last := self._buffer[-1].event, ev.Lagged):
                dropped += last.dropped
                self._buffer.pop()
            envelope = replace(envelope, event=ev.Lagged(dropped))
        self._buffer.append(envelope)
        self._arrived.set()

    def close(self) -> None:
        """The events end after those that are waiting."""
        self._over = True
        self._arrived.set()

    def take_waiting(self) -> list[ev.Envelope]:
        return [self._take() for _ in range(len(self._buffer))]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ev.Envelope:
        while not self._buffer:
            if self._over:
                raise StopAsyncIteration
            self._arrived.clear()
            await self._arrived.wait()
        return self._take()

    def _take(self) -> ev.Envelope:
        envelope = self._buffer.popleft()
        self._over = self._over or self._is_last(envelope.event)
        return envelope

    def _answers(self, event: ev.Event) -> bool:
        if isinstance(event, ev.QueryResult | ev.Refusal):
            return event.client == self.id
        return isinstance(event, ev.CommandDone | ev.SettingChanged | ev.Resumed)

    def _is_last(self, event: ev.Event) -> bool:
        left = isinstance(event, ev.ClientLeft) and event.client == self.id
        return left or isinstance(event, ev.Ended)


class Audience:
    def __init__(self) -> None:
        self.known: dict[int, Client] = {}  # connected, whether or not attached yet
        self.attached: dict[int, Client] = {}  # oldest first
        self.watchers: list[Client] = []  # the host's own; they hear all, and count for nothing
        self.owner: int | None = None

    def deliver(self, envelope: ev.Envelope, only: int | None) -> None:
        if only is not None:
            listeners = [self.known[only]] if only in self.known else []
        else:
            listeners = [*self.attached.values(), *self.watchers]
        # A client that leaves hears of that too.
        if isinstance(event := envelope.event, ev.ClientLeft) and event.client in self.known:
            listeners.append(self.known.pop(event.client))
        for client in listeners:
            client.deliver(envelope)
