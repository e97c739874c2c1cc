"""Knowing what every live session is doing, with no polling.

A chat holds a `watch` open on each socket, and so hears of changes, and of a process's death. A new
process sends a `watch` to every chat, which makes that one look for sockets again.
"""

import asyncio
import contextlib
from collections.abc import Callable

from engine.errors import TillerError
from engine.host import calling, directory, sockets
from engine.host.handshake import Watch
from engine.protocol.views import Status


class Neighbours:
    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._known: dict[str, tuple[Status, ...]] = {}  # by socket
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._due = asyncio.Event()

    def besides(self, session_id: str) -> list[Status]:
        """All the other live sessions."""
        found = {each.session: each for group in self._known.values() for each in group}
        return [status for id, status in found.items() if id != session_id]

    def look_again(self) -> None:
        self._due.set()

    async def run(self) -> None:
        try:
            while True:
                self._due.clear()
                for name in set(sockets.names()) - self._watches.keys():
                    self._watches[name] = asyncio.create_task(self._watch(name))
                await self._due.wait()
        finally:
            self.on_change = lambda: None
            for task in self._watches.values():
                task.cancel()

    async def _watch(self, name: str) -> None:
        try:
            with contextlib.closing(await calling.SocketLink.open(name)) as link:
                reply = await link.ask(Watch())
                while True:
                    self._known[name] = reply.sessions
                    self.on_change()
                    reply = await link.reply()
        except TillerError:  # It has gone, or is a release that cannot be watched.
            pass
        finally:
            del self._watches[name]
            if self._known.pop(name, None) is not None:
                self.on_change()
                self.look_again()  # The next host may have greeted this chat already.


async def greet_chats() -> None:
    """For the host, which watches nobody."""

    async def greet(name: str) -> None:
        with contextlib.suppress(TillerError, TimeoutError):
            async with asyncio.timeout(directory.REPLY_TIME):
                await calling.ask(name, Watch())

    await asyncio.gather(*(greet(each) for each in sockets.names() if each != sockets.HOST_SOCKET))
