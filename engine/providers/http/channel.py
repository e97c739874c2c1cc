"""One socket, which carries one exchange at a time."""

import asyncio
from collections.abc import Mapping
from typing import cast

import h11

_BATCH = 200  # chunks; parsing more at once would hold up the keyboard


class Channel(asyncio.Protocol):
    """Reads only while someone waits, so that the kernel gathers a fast stream into batches."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.heard = False  # the server has sent something in this exchange
        self.behind = False  # more has arrived than the last `read` returned
        self._http = h11.Connection(h11.CLIENT)
        self._woken = asyncio.Event()
        self._closed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.heard = True
        self._http.receive_data(data)
        self.transport.pause_reading()
        self._woken.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed = True
        self._http.receive_data(b"")
        self._woken.set()

    @property
    def ready(self) -> bool:
        return not (self._closed or self.heard)

    async def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes = b""
    ) -> h11.Response:
        length = [("content-length", str(len(body)))] if body else []
        head = h11.Request(method=method, target=target, headers=[*headers.items(), *length])
        events = (head, h11.Data(body), h11.EndOfMessage())
        self.transport.write(b"".join(self._http.send(event) or b"" for event in events))
        while not isinstance(event := self._http.next_event(), h11.Response):
            if event is h11.NEED_DATA:
                await self._wait()
        return event

    async def read(self) -> list[bytes]:
        """The chunks of the body that have arrived, or none at its end."""
        chunks: list[bytes] = []
        if self.behind:
            await asyncio.sleep(0)
        while len(chunks) < _BATCH and self._http.their_state not in (h11.DONE, h11.MUST_CLOSE):
            try:
                event = self._http.next_event()
            except h11.RemoteProtocolError:
                if chunks:
                    break  # The next read raises it again.
                raise
            if isinstance(event, h11.Data):
                chunks.append(bytes(event.data))
            elif event is not h11.NEED_DATA or chunks:
                break
            else:
                await self._wait()
        self.behind = len(chunks) == _BATCH
        return chunks

    def recycle(self) -> bool:
        """Get ready for another exchange, if this one ended cleanly."""
        finished = self._http.our_state is self._http.their_state is h11.DONE
        if not finished or self._closed or self._http.trailing_data[0]:
            return False
        self.restart()
        return True

    def restart(self) -> None:
        self._http, self.heard = h11.Connection(h11.CLIENT), False
        self.transport.resume_reading()  # to notice if the server hangs up

    def close(self) -> None:
        self.transport.abort()

    async def _wait(self) -> None:
        self._woken.clear()
        self.transport.resume_reading()
        await self._woken.wait()
