"""A session's commands on stdin and its events on stdout."""

import asyncio
import os
import select
import signal
import threading
from concurrent.futures import CancelledError

from msgspec.structs import replace

from engine.host import wire
from engine.host.chat import ChatLink
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.queries import StatusQuery

_BARRIER_ID = 2**63 + 3  # Its reply says that every command before it has been dealt with.
_ANSWERED_LATER = (c.Query, c.EngineCommand, c.PluginCommand)


class Stdin:
    """A thread reads it, since asyncio cannot wait on a plain file."""

    def __init__(self) -> None:
        self._chunks: asyncio.Queue[bytes] = asyncio.Queue(1)
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._pump, args=(loop,), daemon=True).start()

    async def read(self, _: int) -> bytes:
        return await self._chunks.get()

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        chunk = None
        while chunk != b"" and not loop.is_closed():
            try:
                chunk = os.read(0, wire.READ_BYTES)
            except BlockingIOError:
                select.select([0], [], [])
                continue
            except OSError:
                chunk = b""
            try:
                asyncio.run_coroutine_threadsafe(self._chunks.put(chunk), loop).result()
            except (RuntimeError, CancelledError):  # The session has ended.
                return


def write_stdout(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(1, rest) :]
        except BlockingIOError:  # Some parents hand out pipes that do not block.
            select.select([], [1], [])


class Rpc:
    """When stdin closes, what was asked for is finished first."""

    def __init__(self, link: ChatLink) -> None:
        self._link = link
        self._client = 0
        self._working = self._stale = False
        self._prompts: set[str] = set()
        self._awaited: list[tuple[str, int]] = []
        self._input_over = self._caught_up = False
        self._status = self._seq = self._hidden = 0
        self._attached = asyncio.Event()

    async def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._quit, 128 + number)
        running, reading = asyncio.create_task(self._link.run()), asyncio.create_task(self._read())
        try:
            await self._write()
        except OSError:  # The reader has gone.
            self._quit(1)
        finally:
            reading.cancel()
        await running
        return self._status

    def _quit(self, status: int) -> None:
        self._status = status
        self._link.quit()

    async def _read(self) -> None:
        await self._attached.wait()
        async for line in wire.lines(Stdin().read, wire.MAX_COMMAND_BYTES):
            if isinstance(command := wire.decode_command(line), ev.ProtocolError):
                self._link.tell(command)
            else:
                if isinstance(command, _ANSWERED_LATER):
                    self._awaited.append((tag_of(command), command.id))
                self._link.send(command)
            await asyncio.sleep(0)
        self._input_over = True
        self._catch_up()

    async def _write(self) -> None:
        events = self._link.events
        async for first in events:
            lines = b"".join(map(self._line, (first, *events.take_waiting())))
            await asyncio.to_thread(write_stdout, lines)
            if self._caught_up:
                self._wind_down()

    def _line(self, envelope: ev.Envelope) -> bytes:
        """An event that is hidden leaves no gap in the numbers."""
        if envelope.seq < self._seq:  # The session is in another process now.
            self._hidden = 0
        self._seq = envelope.seq
        if not self._observe(envelope.event):
            self._hidden += 1
            return b""
        return wire.encode(replace(envelope, seq=envelope.seq - self._hidden))

    def _catch_up(self) -> None:
        self._caught_up = False
        if self._input_over:
            if self._stale:
                self._link.send(c.Resync())
            self._link.send(c.Query(_BARRIER_ID, StatusQuery()))

    def _observe(self, event: ev.Event) -> bool:
        """False if the event is not the client's business."""
        match event:
            case ev.Attached(client, snapshot):
                if self._client:  # Replies that were on their way may be lost.
                    self._awaited.clear()
                self._client, self._stale = client, False
                self._attached.set()
                self._prompts = {request.id for request in snapshot.pending_prompts}
                self._observe(ev.ConversationChanged(snapshot.conversation))
                self._catch_up()
            case ev.Lagged():
                self._stale = True
                self._catch_up()
            case ev.ConversationChanged(now):
                self._working = now.activity != "idle" or bool(now.driver)
            case ev.PromptRaised(request):
                self._prompts.add(request.id)
            case ev.PromptResolved(prompt_id):
                self._prompts.discard(prompt_id)
            case ev.QueryResult(id) if id == _BARRIER_ID:
                self._caught_up = event.client == self._client or self._caught_up
                return False
            case ev.QueryResult(id, _, self._client):
                self._forget([each for each in self._awaited if each[1] == id])
            case ev.Refusal(self._client, tag):
                self._forget([each for each in self._awaited if each[0] == tag])
        return True

    def _forget(self, answered: list[tuple[str, int]]) -> None:
        if answered:
            self._awaited.remove(answered[0])

    def _wind_down(self) -> None:
        if self._link.remote and self._prompts:
            self._link.quit()  # The session goes on, so someone else can answer.
        elif self._prompts:
            while self._prompts:
                self._link.send(c.Answer(self._prompts.pop(), None))
            self._catch_up()
        elif not (self._working or self._awaited):
            self._link.quit()
