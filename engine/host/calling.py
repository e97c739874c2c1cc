"""The calling end of a socket."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Self

from engine.errors import TillerError, cause_of
from engine.host import handshake, sockets, wire
from engine.host.handshake import Reply, Request
from engine.protocol.commands import Command
from engine.protocol.events import Envelope


class Unreachable(TillerError):
    """Nothing listens there, or it went away before it replied."""


class SocketLink:
    """One request and, after a `join`, that session's commands and events."""

    def __init__(
        self, name: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.name = name
        self._lines, self._writer = wire.lines(reader.read), writer

    @classmethod
    async def open(cls, name: str) -> Self:
        try:
            return cls(name, *await sockets.connect(name))
        except OSError as error:
            if isinstance(error, ConnectionRefusedError):
                sockets.sweep(name)
            raise Unreachable(
                f"Cannot reach {sockets.folder() / name}: {cause_of(error)}."
            ) from None

    async def ask(self, request: Request) -> Reply:
        self._writer.write(handshake.encode(request))
        return await self.reply()

    async def reply(self) -> Reply:
        try:
            line = await anext(self._lines)
            reply = handshake.decode(line or b"", Reply)
        except (OSError, ValueError, StopAsyncIteration):
            raise Unreachable("The Tiller that was asked stopped before it replied.") from None
        if reply.error:
            raise TillerError(reply.error)
        return reply

    def send(self, command: Command) -> None:
        if not self._writer.is_closing():
            self._writer.write(wire.encode(command))

    async def __aiter__(self) -> AsyncIterator[Envelope]:
        with contextlib.suppress(OSError):
            async for line in self._lines:
                if line and (envelope := wire.decode_event(line)):
                    yield envelope

    def close(self) -> None:
        self._writer.close()


async def ask(name: str, request: Request) -> Reply:
    with contextlib.closing(await SocketLink.open(name)) as connection:
        return await connection.ask(request)


async def join(name: str, session_id: str) -> SocketLink:
    """The caller's first command must be `attach`."""
    connection = await SocketLink.open(name)
    try:
        await connection.ask(handshake.Join(session_id))
    except BaseException:
        connection.close()
        raise
    return connection
