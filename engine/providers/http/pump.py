"""Moves a stream from the socket to the session in batches: its cost is per wake-up."""

import asyncio

from engine.config.models import ProviderConfig
from engine.providers.http.channel import Channel
from engine.providers.model import Emit
from engine.providers.wires.base import Parser

_PERIOD = 0.01
# A short reply, such as most tool calls, is never held back.
_UNPACED_CHUNKS = 64
# How long the body may go on after its last event. Reading it out lets the connection be reused.
_LINGER = 0.25
# How long to wait for the token counts once the reply is whole.
_AWAIT_USAGE = 5.0


class Pump:
    """One attempt's stream. Only content moves `deadline`, so keep-alives cannot hide a stall."""

    def __init__(self, parser: Parser, emit: Emit, limits: ProviderConfig) -> None:
        self.deadline = asyncio.timeout(limits.first_token_timeout)
        self.started = False
        self._parser = parser
        self._emit = emit
        self._idle_timeout = limits.idle_timeout
        self._clock = asyncio.get_running_loop().time

    async def run(self, body: Channel) -> None:
        parser, clock = self._parser, self._clock
        count, asked = 0, clock()
        while chunks := await body.read():
            count += len(chunks)
            fast = count > _UNPACED_CHUNKS and clock() - asked < _PERIOD
            parser.feed(b"".join(chunks))
            if parser.done:
                break
            self._flush()
            if fast and not body.behind:
                await asyncio.sleep(_PERIOD)  # the kernel collects the next batch
            asked = clock()
        parser.close()
        self._flush()
        self.deadline.reschedule(clock() + _LINGER)
        while await body.read():
            pass

    def _flush(self) -> None:
        draft = self._parser.draft
        deltas = draft.take_deltas()
        if (deltas or draft.stop) and not self.deadline.expired():
            limit = min(self._idle_timeout, _AWAIT_USAGE) if draft.stop else self._idle_timeout
            if deltas or self._clock() + limit < (self.deadline.when() or 0):
                self.deadline.reschedule(self._clock() + limit)
        if deltas:
            self.started = True
            self._emit(deltas)
