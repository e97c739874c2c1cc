"""Moves a stream from the socket to the session in batches: its cost is per wake-up."""

import asyncio
from collections.abc import AsyncIterator

from engine.config.models import ProviderConfig
from engine.providers.model import Emit
from engine.providers.wires.base import Parser

_PERIOD = 0.01
# A read that takes longer than this was waiting for the server: the reader has caught up.
_CAUGHT_UP = 0.0004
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
        self._loop = asyncio.get_running_loop()
        self._late_flush: asyncio.TimerHandle | None = None
        self._suspended = True  # the reader has gone back to the socket since the last chunk

    async def run(self, chunks: AsyncIterator[bytes]) -> None:
        parser, clock = self._parser, self._loop.time
        count, asked, slept = 0, clock(), False
        try:
            async for chunk in chunks:
                waited = clock() - asked
                count += 1
                parser.feed(chunk)
                if parser.done:
                    break
                # The first read after a sleep fetches the batch. Later ones wait for the server.
                caught_up = self._suspended and not slept and waited > _CAUGHT_UP
                if caught_up or not self.started:
                    self._flush()
                elif self._late_flush is None:
                    self._late_flush = self._loop.call_later(_PERIOD / 2, self._flush)
                if self._suspended:
                    fast = self.started and count > _UNPACED_CHUNKS and waited < _PERIOD
                    slept = caught_up and fast
                    if slept:
                        await asyncio.sleep(_PERIOD)  # the kernel collects the next batch
                    self._suspended = False
                    self._loop.call_soon(self._note_suspension)
                asked = clock()
            parser.close()
            self._flush()
        finally:
            self._cancel_late_flush()
        self.deadline.reschedule(clock() + _LINGER)
        async for _ in chunks:
            pass

    def _note_suspension(self) -> None:
        self._suspended = True

    def _flush(self) -> None:
        self._cancel_late_flush()
        draft = self._parser.draft
        deltas = draft.take_deltas()
        if (deltas or draft.stop) and not self.deadline.expired():
            limit = min(self._idle_timeout, _AWAIT_USAGE) if draft.stop else self._idle_timeout
            if deltas or self._loop.time() + limit < (self.deadline.when() or 0):
                self.deadline.reschedule(self._loop.time() + limit)
        if deltas:
            self.started = True
            self._emit(deltas)

    def _cancel_late_flush(self) -> None:
        if self._late_flush:
            self._late_flush.cancel()
            self._late_flush = None
