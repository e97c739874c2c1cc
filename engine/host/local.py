"""The sessions that run in a front end's own process."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace

from engine.errors import TillerError
from engine.host import parcels, sockets
from engine.host.server import Server
from engine.host.starting import open_in_host, reach_host
from engine.protocol import commands as c
from engine.session.actor import Actor


class LocalSessions:
    """Runs them, lets other terminals in, and passes on to the host those that are handed over."""

    def __init__(self) -> None:
        self.running: dict[Actor, asyncio.Task[None]] = {}
        self._ending: set[Actor] = set()
        self._server: Server | None = None
        self._name = ""

    def start(self, actor: Actor) -> asyncio.Task[None]:
        """Unless it runs already."""
        if actor not in self.running:
            actor.on_commit.append(lambda: self._server.changed() if self._server else None)
            self.running[actor] = asyncio.create_task(self._run(actor))
        return self.running[actor]

    async def find(self, session_id: str) -> Actor | None:
        """One that is ending is waited for, so that its log is free or the host has it."""
        for actor, task in list(self.running.items()):
            if actor.id == session_id:
                if not (actor.ended or actor in self._ending):
                    return actor
                await asyncio.wait([task])
        return None

    async def _run(self, actor: Actor) -> None:
        try:
            await actor.run()
            if actor.end_reason == "handed_over":
                await _pass_on(actor)
        finally:
            del self.running[actor]
            self._ending.discard(actor)

    async def hand_over(self, actor: Actor, gone: int = 0) -> None:
        """If no host can be started, this raises and the session stays as it is.

        The client `gone` has lost its terminal, and must not hold the input through a long step.
        """
        if task := self.running.get(actor):
            with contextlib.closing(await reach_host()):
                actor.send(c.HandOver())
                if gone:
                    actor.send(c.Detach(gone))
                await asyncio.shield(task)

    async def release(self, actor: Actor, *, needed: bool) -> None:
        """It goes to the host if it is needed. Otherwise, or if that raises, it ends."""
        try:
            if needed:
                await self.hand_over(actor)
        finally:
            await self.end(actor)

    async def end(self, actor: Actor) -> None:
        if task := self.running.get(actor):
            self._ending.add(actor)
            actor.send(c.End())
            await asyncio.shield(task)

    async def listen(self, on_watched: Callable[[], None]) -> None:
        self._server, self._name = Server(lambda: self.running), sockets.chat_name()
        self._server.on_watched = on_watched
        await self._server.start(sockets.listen(self._name))

    async def close(self) -> None:
        if self._server:
            sockets.remove(self._name)
            await self._server.close()


async def _pass_on(actor: Actor) -> None:
    launch = actor.relaunch()
    try:
        with parcels.on_offer(launch.jobs) as jobs:
            await open_in_host(replace(launch, jobs=jobs))
    except TillerError as error:
        way_out = f"The session is saved: tiller --resume {actor.id}"
        raise TillerError(f"The host did not take the session. {error} {way_out}") from None
