"""asyncio's streams as httpcore2's network backend.

Its own backend cannot say when it is about to wait, which is when a batch of events is passed on,
nor connect ahead of a request, nor tell that the network has changed under a socket.
"""

import asyncio
import contextlib
import socket
import ssl
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

import httpcore2

_KEPT_FOR = 120  # seconds; after longer, a router may have forgotten an idle socket
_BATCH_BYTES = 24_000  # parsing more at once would hold up the keyboard
_DEAD_AFTER = 15  # seconds in which the other machine acknowledges nothing


class Stream(httpcore2.AsyncNetworkStream):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.before_read: Callable[[], Awaitable[None]] | None = None
        self.behind = False  # more has arrived than the last read returned
        self.ahead = False  # it was opened before any request wanted it
        self._secured_ahead = False
        self._reader, self._writer = reader, writer
        self._used = time.time()  # Unlike the monotonic clock, this counts sleep.

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self.before_read:
            await self.before_read()
        try:
            data = await self._reader.read(min(max_bytes, _BATCH_BYTES))
        except OSError as error:
            raise httpcore2.ReadError(error) from error
        self.behind, self._used = len(data) == _BATCH_BYTES, time.time()
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        # Not drained: the body is in memory anyway, and the next read reports a failure.
        if not self._writer.is_closing():
            self._writer.write(buffer)

    async def rest(self, seconds: float) -> None:
        """Leave the socket alone, so that the kernel gathers what comes into one batch."""
        transport: Any = self._writer.transport
        if not transport.is_closing():
            transport.pause_reading()
        await asyncio.sleep(seconds)
        if not transport.is_closing():
            transport.resume_reading()

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> "Stream":
        if self._secured_ahead:
            self._secured_ahead = False  # A tunnel may want a second layer.
            return self
        try:
            await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        except OSError as error:
            raise httpcore2.ConnectError(error) from error
        self._secured_ahead = self.ahead
        return self

    async def aclose(self) -> None:
        self._writer.transport.abort()

    def get_extra_info(self, info: str) -> Any:
        # The pool asks this of an idle socket, and takes another if the answer is yes.
        return self.is_stale() if info == "is_readable" else self._writer.get_extra_info(info)

    def is_stale(self) -> bool:
        if self._writer.is_closing() or self._reader.at_eof():
            return True
        own, peer = map(self._writer.get_extra_info, ("sockname", "peername"))
        return time.time() > self._used + _KEPT_FOR or not peer or source_for(peer) != own[0]


class Backend(httpcore2.AsyncNetworkBackend):
    """For one pool, all of whose sockets go to the same place."""

    def __init__(self) -> None:
        self._spare: Stream | None = None

    async def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> Stream:
        if self._spare and not self._spare.is_stale():
            spare, self._spare = self._spare, None
            return spare
        return await _connect(host, port)

    async def connect_ahead(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        if self._spare and not self._spare.is_stale():
            return
        stream = await _connect(host, port)
        stream.ahead = True
        if tls:
            tls.set_alpn_protocols(["http/1.1"])
            await stream.start_tls(tls, host)
        await self.aclose()
        self._spare = stream

    async def aclose(self) -> None:
        if spare := self._spare:
            self._spare = None
            await spare.aclose()


def source_for(peer: tuple[Any, ...]) -> str | None:
    """The address that this machine would use now. Connecting a UDP socket sends nothing."""
    family = socket.AF_INET6 if ":" in peer[0] else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(peer)
        return str(probe.getsockname()[0])
    return None


async def _connect(host: str, port: int) -> Stream:
    try:
        reader, writer = await asyncio.open_connection(host, port, happy_eyeballs_delay=0.25)
    except OSError as error:
        raise httpcore2.ConnectError(error) from error
    with contextlib.suppress(OSError, AttributeError):
        _notice_silence(writer.get_extra_info("socket"))
    return Stream(reader, writer)


def _notice_silence(sock: socket.socket) -> None:
    """Have the kernel end a connection whose path has gone, while a reply is awaited too."""
    if sys.platform == "darwin":
        idle, unacknowledged = socket.TCP_KEEPALIVE, (0x80, _DEAD_AFTER)  # TCP_RXT_CONNDROPTIME
    else:
        idle, unacknowledged = socket.TCP_KEEPIDLE, (socket.TCP_USER_TIMEOUT, _DEAD_AFTER * 1000)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in (idle, 9), (socket.TCP_KEEPINTVL, 2), (socket.TCP_KEEPCNT, 3), unacknowledged:
        sock.setsockopt(socket.IPPROTO_TCP, *option)
