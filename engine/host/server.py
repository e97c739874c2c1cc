"""The listening end of a socket, in the host and in every chat."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence

from engine.errors import TillerError
from engine.faults import explain
from engine.host import handshake, hangups, sockets, wire
from engine.host.handshake import Join, ListSessions, Open, Reload, Reply, Request, Stop
from engine.process.tasks import track
from engine.protocol import commands as c
from engine.protocol.events import ProtocolError
from engine.session.actor import Actor, LocalLink

FLUSH_TIME = 2  # seconds that clients get to read their last events

Manage = Callable[[Open | Stop | Reload], Awaitable[Sequence[Actor]]]


async def _not_the_host(_: Request) -> Sequence[Actor]:
    raise TillerError(f"This is a chat's socket. Ask the host, at {sockets.HOST_SOCKET}.")


class Server:
    def __init__(
        self,
        actors: Callable[[], Iterable[Actor]],
        manage: Manage = _not_the_host,
        on_hang_up: Callable[[], None] = lambda: None,
        generation: int = 0,
    ) -> None:
        self._actors, self._manage, self._on_hang_up = actors, manage, on_hang_up
        self._generation = generation
        self._server: asyncio.Server | None = None
        self.callers: set[asyncio.Task[None]] = set()

    async def start(self, listener: socket.socket) -> None:
        # From Python 3.13, `start_unix_server` acts on the path that was bound, which is long gone.
        self._server = await asyncio.start_server(
            self._accept, sock=listener, backlog=socket.SOMAXCONN
        )

    def stop_listening(self) -> None:
        if self._server:
            self._server.close()

    async def close(self) -> None:
        self.stop_listening()
        if self.callers:
            for late in (await asyncio.wait(self.callers, timeout=FLUSH_TIME))[1]:
                late.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def gone(_: object) -> None:
            writer.transport.abort()
            self._on_hang_up()

        track(self.callers, self._serve(reader, writer)).add_done_callback(gone)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, StopAsyncIteration):
            if not sockets.is_own_user(writer):
                return
            lines = wire.lines(reader.read, wire.MAX_COMMAND_BYTES)
            first = await anext(lines)
            try:
                request = handshake.decode_request(first)
                concerned = await self._carry_out(request)
            except ConnectionAbortedError:
                return  # The host is on its way out. The caller tries the next one.
            except Exception as error:
                writer.write(handshake.encode(Reply(error=explain(error))))
            else:
                statuses = tuple(actor.status() for actor in concerned)
                reply = Reply(pid=os.getpid(), generation=self._generation, sessions=statuses)
                writer.write(handshake.encode(reply))
                if isinstance(request, Join):
                    await _converse(concerned[0], lines, writer)
            writer.close()
            await writer.wait_closed()

    async def _carry_out(self, request: Request) -> Sequence[Actor]:
        live = [actor for actor in self._actors() if not actor.ended]
        if isinstance(request, ListSessions):
            return live
        if not isinstance(request, Join | Stop) or request.session is None:
            assert not isinstance(request, Join)
            return await self._manage(request)
        if not (named := [actor for actor in live if actor.id == request.session]):
            raise TillerError("That session is not here any more. `tiller host status` lists all.")
        if isinstance(request, Stop):
            named[0].send(c.End("host_shutdown"))
            await named[0].finished.wait()
        return named


async def _converse(
    actor: Actor, lines: AsyncIterator[bytes | None], writer: asyncio.StreamWriter
) -> None:
    link = actor.connect()
    hearing = asyncio.create_task(_hear(actor, link, lines))
    try:
        async for envelope in link.client:
            writer.write(b"".join(map(wire.encode, (envelope, *link.client.take_waiting()))))
            await writer.drain()  # While this waits, the client's bounded buffer fills and lags.
    finally:
        hearing.cancel()
        link.send(c.Detach())


async def _hear(actor: Actor, link: LocalLink, lines: AsyncIterator[bytes | None]) -> None:
    with contextlib.suppress(OSError):
        async for line in lines:
            if isinstance(command := wire.decode_command(line), ProtocolError):
                actor.announce(command, only=link.client.id)
                continue
            if isinstance(command, c.Detach) and command.hung_up:
                hangups.restrain_if_unattended(actor, link.client.id)
            link.send(command)
    link.send(c.Detach())
