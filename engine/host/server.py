"""The listening end of a socket, in the host and in every chat."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence

from msgspec.structs import replace

from engine.errors import TillerError
from engine.faults import explain
from engine.host import handshake, hangups, sockets, wire
from engine.host.handshake import (
    Join,
    ListSessions,
    Open,
    Reload,
    Reply,
    Request,
    Respond,
    Stop,
    Watch,
)
from engine.process.tasks import track
from engine.protocol import commands as c
from engine.protocol.events import ProtocolError
from engine.session.actor import Actor, LocalLink

FLUSH_TIME = 2  # seconds that clients get to read their last events
_WATCH_REST = 0.1  # seconds, so that a reply's every piece does not cost a look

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
        self.callers: set[asyncio.Task[None]] = set()  # not those that only watch
        self.on_watched: Callable[[], None] = lambda: None
        self._watchers: dict[asyncio.Task[None], asyncio.Event] = {}

    def changed(self) -> None:
        """A session has taken a step."""
        for news in self._watchers.values():
            news.set()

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
        for watcher in self._watchers:
            watcher.cancel()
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
                writer.write(handshake.encode(reply := self._reply(concerned)))
                if isinstance(request, Watch):
                    await self._be_watched(reply, lines, writer)
                if isinstance(request, Join):
                    await _converse(concerned[0], lines, writer)
            writer.close()
            await writer.wait_closed()

    def _live(self) -> list[Actor]:
        return [actor for actor in self._actors() if not actor.ended]

    def _reply(self, actors: Sequence[Actor]) -> Reply:
        statuses = tuple(actor.status() for actor in actors)
        return Reply(pid=os.getpid(), generation=self._generation, sessions=statuses)

    async def _be_watched(
        self, told: Reply, lines: AsyncIterator[bytes | None], writer: asyncio.StreamWriter
    ) -> None:
        async def tell(told: Reply) -> None:
            with contextlib.suppress(OSError):
                while await news.wait():
                    news.clear()
                    if _gist(now := self._reply(self._live())) != _gist(told):
                        writer.write(handshake.encode(told := now))
                        await writer.drain()
                    await asyncio.sleep(_WATCH_REST)

        task, news = asyncio.current_task(), asyncio.Event()
        assert task
        self.callers.discard(task)
        self._watchers[task] = news
        self._on_hang_up()
        self.on_watched()
        telling = asyncio.create_task(tell(told))
        try:
            async for _ in lines:  # until the watcher goes
                pass
        finally:
            telling.cancel()
            del self._watchers[task]

    async def _carry_out(self, request: Request) -> Sequence[Actor]:
        live = self._live()
        if isinstance(request, ListSessions | Watch):
            return live
        if not isinstance(request, Join | Respond | Stop) or request.session is None:
            assert not isinstance(request, Join | Respond)
            return await self._manage(request)
        if not (named := [actor for actor in live if actor.id == request.session]):
            raise TillerError("That session is not here any more. `tiller host status` lists all.")
        if isinstance(request, Stop):
            named[0].send(c.End("host_shutdown"))
            await named[0].finished.wait()
        elif isinstance(request, Respond):
            named[0].send(c.Answer(request.prompt_id, request.value))
        return named


def _gist(reply: Reply) -> dict[str, object]:
    """All but the figures, which change with every step."""
    return {
        each.session: replace(each, tokens={}, cost=0, messages=0, auto_turns=0)
        for each in reply.sessions
    }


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
