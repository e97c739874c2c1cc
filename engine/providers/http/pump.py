"""Moves a stream from the socket to the session in batches: its cost is per wake-up."""

import asyncio

from engine.config.models import ProviderConfig
from engine.providers.http.response import Response
from engine.providers.model import Emit
from engine.providers.wires.base import Parser

_PERIOD = 0.025  # under a frame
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

    async def run(self, response: Response) -> None:
        parser, clock, socket = self._parser, self._clock, response.socket
        batch: list[bytes] = []
        count, asked = 0, clock()

        def pass_on() -> None:
            if batch and not parser.done:
                parser.feed(response.decode(b"".join(batch)))
                self._flush()
                if parser.done:
                    self._finish()
            batch.clear()

        async def before_read() -> None:
            nonlocal count, asked
            count += len(batch)
            fast = count > _UNPACED_CHUNKS and clock() - asked < _PERIOD
            pass_on()
            if socket.behind:
                await asyncio.sleep(0)
            elif fast and not parser.done:
                await socket.rest(_PERIOD)
            asked = clock()

        socket.before_read = before_read
        try:
            async for chunk in response.chunks:
                batch.append(chunk)
        finally:
            socket.before_read = None
        pass_on()
        if not parser.done:
            self._finish()

    def _finish(self) -> None:
        self._parser.close()
        self._flush()
        if not self.deadline.expired():
            self.deadline.reschedule(self._clock() + _LINGER)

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
