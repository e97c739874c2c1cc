"""The host: it keeps sessions that have no terminal, and exits when there are none."""

import asyncio
import signal
import socket
import sys
from collections.abc import Coroutine, Sequence

from engine.config.load import load_config
from engine.errors import TillerError
from engine.faults import explain
from engine.host import parcels, reloading, shared_servers, sockets, watching
from engine.host.handshake import Open, Reload, Stop
from engine.host.reloading import Kept, Manifest
from engine.host.server import Server
from engine.process.tasks import track
from engine.protocol import commands as c
from engine.session.actor import Actor
from engine.session.opening import open_stored

LINGER = 2.0  # seconds with nothing to keep
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Host:
    """One generation of the host: its sessions, and its callers' requests about them."""

    def __init__(self, manifest: Manifest, listener: socket.socket) -> None:
        self._listener = listener
        self._generation, self._stays = manifest.generation, manifest.stays
        self._inherited = list(manifest.sessions)
        self._actors: set[Actor] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._server = Server(lambda: self._actors, self._manage, self._review, self._generation)
        self._closing = self._was_signalled = False
        self._closed: asyncio.Future[Manifest | None] = asyncio.Future()
        self._linger: asyncio.TimerHandle | None = None

    async def run(self) -> Manifest | None:
        """Returns what the next generation must take up, if this one ends by a reload."""
        for number in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._signalled)
        with shared_servers.reporting_to(self._actors):
            while self._inherited:
                await self._restore(self._inherited.pop())
            await self._server.start(self._listener.dup())
            self._review()
            greeting = asyncio.create_task(watching.greet_chats())
            manifest = await self._closed
            greeting.cancel()
        await self._server.close()
        if manifest and self._was_signalled:  # while the sessions were being saved
            sockets.remove(sockets.HOST_SOCKET)
            return None
        for number in _STOP_SIGNALS if manifest else ():  # Nothing is left to act on a handler.
            signal.signal(number, signal.SIG_DFL)
        return manifest

    async def _manage(self, request: Open | Stop | Reload) -> Sequence[Actor]:
        if self._closing:
            raise ConnectionAbortedError
        if isinstance(request, Open):
            if request.launch.jobs:
                await asyncio.to_thread(parcels.fetch, request.launch.jobs)
            actor = await open_stored(request.launch)
            if self._closing:
                actor.current.log.close()
                raise ConnectionAbortedError
            self._keep(actor)
            return [actor]
        actors = list(self._actors)
        await (self._stop() if isinstance(request, Stop) else self._reload())
        return actors

    async def _restore(self, kept: Kept) -> None:
        try:
            self._keep(await reloading.restore(kept))
        except Exception as error:
            print(f"Cannot reopen {kept.launch.resume}: {explain(error)}", file=sys.stderr)

    def _keep(self, actor: Actor) -> None:
        async def run() -> None:
            try:
                await actor.run()
            finally:
                self._actors.discard(actor)
            if actor.end_reason == "handed_over" and not self._closing:  # at a client's wish
                await self._restore(reloading.keep(actor))

        actor.on_commit.append(self._server.changed)
        self._actors.add(actor)
        self._spawn(run())

    async def _stop(self) -> None:
        if self._closing:
            return
        sockets.remove(sockets.HOST_SOCKET)
        actors = self._close_doors()
        for actor in actors:
            actor.send(c.End("host_shutdown"))
        await asyncio.gather(*(actor.finished.wait() for actor in actors))
        self._closed.set_result(None)

    async def _reload(self) -> None:
        try:
            load_config()
        except TillerError as error:
            raise TillerError(f"Nothing was reloaded, as no session would open. {error}") from None
        generation = self._generation + 1
        saving = (reloading.checkpoint(actor, generation) for actor in self._close_doors())
        kept = tuple(filter(None, await asyncio.gather(*saving)))
        self._closed.set_result(Manifest(generation, self._stays, kept))

    def _close_doors(self) -> list[Actor]:
        self._closing = True
        self._server.stop_listening()
        return list(self._actors)

    def _signalled(self) -> None:
        self._was_signalled = True
        self._spawn(self._stop())

    def _review(self) -> None:
        if not (self._stays or self._tasks or self._linger):
            self._linger = asyncio.get_running_loop().call_later(LINGER, self._stop_if_unneeded)

    def _stop_if_unneeded(self) -> None:
        self._linger = None
        if not (self._tasks or self._server.callers or self._closing):
            self._spawn(self._stop())

    def _spawn(self, work: Coroutine[object, None, None]) -> None:
        track(self._tasks, work).add_done_callback(lambda _: self._review())
