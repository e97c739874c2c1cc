"""A link that stays the same while its session moves between processes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence

from engine.client.queue import EventQueue
from engine.errors import TillerError
from engine.faults import explain
from engine.host import calling, directory, shared_servers
from engine.host.attached import AttachedLink
from engine.host.local import LocalSessions
from engine.log.store import now_ms
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.views import AttachMode, ClientMeta
from engine.session.actor import Actor

MOVE_TIME = 40  # seconds that a session may take to turn up in the host
_READ_AHEAD = 64  # events; the rest wait in the session, which alone knows how to replay them
_HANDED_OVER = ev.Ended("handed_over")
_UNANSWERED = "The session moved before it answered. Try again."


class FollowingLink:
    """`session` is an actor that has yet to run, or the id of a session in another process.

    `first` is sent once attached. `run` raises TillerError if the session is lost.
    """

    def __init__(
        self, session: Actor | str, meta: ClientMeta, mode: AttachMode, first: Sequence[c.Command]
    ) -> None:
        self.parting_words: str | None = None
        self.first_session_id = session.id if isinstance(session, Actor) else session
        self._start, self._meta, self._mode = session, meta, mode
        self._events = EventQueue(_READ_AHEAD)
        self._locals = LocalSessions()
        self._current: AttachedLink | None = None
        self._held = list(first)
        self._holds = self._seq = 0
        self._leaving = False
        self._failure: Exception | None = None
        self._tasks: set[asyncio.Future[None]] = set()
        self._changing = asyncio.Lock()  # held while `_current` is being replaced
        self._begun = asyncio.Event()
        self._attached = asyncio.Event()

    @property
    def remote(self) -> bool:
        return not isinstance(self._current.actor if self._current else self._start, Actor)

    @property
    def observing(self) -> bool:
        return (self._current.mode if self._current else self._mode) == "observe"

    def __aiter__(self) -> AsyncIterator[ev.Envelope]:
        return self._events

    async def run(self) -> None:
        try:
            with shared_servers.reporting_to(self._locals.running):
                await self._attach(self._start, self._mode, MOVE_TIME)
                self._start = self.first_session_id  # An actor would outlive a switch.
                self._begun.set()
                while self._tasks:
                    await asyncio.wait(self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            self._events.close()
            await self._locals.close()
        if self._failure:
            raise self._failure

    def send(self, command: c.Command) -> None:
        if self._holds or not self._current:
            self._held.append(command)
        else:
            self._route(self._current, command)

    def tell(self, event: ev.Event) -> None:
        """Add an event that is for this front end alone."""
        session_id = self._current.session_id if self._current else ""
        self._events.put(ev.Envelope(session_id, self._seq, now_ms(), event))

    def _route(self, link: AttachedLink, command: c.Command) -> None:
        link.send(command)

    async def _attach(self, target: Actor | str, mode: AttachMode, patience: float = 0) -> None:
        attach = c.Attach(self._meta, mode)
        if isinstance(target, Actor):
            link = AttachedLink(target, target.id, attach)
            self._spawn(self._locals.start(target))
        else:
            if not (name := await directory.locate(target, patience)):
                raise _lost(target)
            link = AttachedLink(await calling.join(name, target), target, attach)
        for lost in self._current.unanswered if self._current else ():
            self.tell(ev.Refusal(0, tag_of(lost), _UNANSWERED, id=lost.id, code="moving"))
        self._current = link
        self._spawn(self._relay(link))
        self._flush()

    async def _relay(self, link: AttachedLink) -> None:
        last: ev.Event | None = None
        patience = 0
        with contextlib.closing(link), contextlib.ExitStack() as reloading:
            async for envelope in link:
                last = envelope.event
                if link is not self._current:
                    continue
                if isinstance(last, ev.Reloading):
                    reloading.enter_context(self._holding())
                if isinstance(last, ev.Reloading) or last == _HANDED_OVER:
                    patience = MOVE_TIME
                elif isinstance(last, ev.Attached):
                    self._attached.set()
                if last != _HANDED_OVER or self._leaving:
                    self._seq = envelope.seq
                    self._events.put(envelope)
                if isinstance(last, ev.AttachRefused):
                    raise TillerError(last.message)
                await self._events.room()
            if link is self._current:
                await self._after(link, last, patience)

    async def _after(self, link: AttachedLink, last: ev.Event | None, patience: float) -> None:
        if last == ev.Ended("host_shutdown"):
            again = f"To continue: tiller --resume {link.session_id}"
            self.parting_words = f"The session was stopped by `tiller host stop`. {again}"
        elif self._leaving:
            return
        elif last == _HANDED_OVER:
            await self._follow(link, patience)
        elif last == ev.ClientLeft(link.client):
            await self._let_go(link)
        elif not isinstance(last, ev.Ended):
            if link.actor or not link.client:
                raise _lost(link.session_id)
            await self._follow(link, patience)  # It may have moved while this client was frozen.

    async def _follow(self, link: AttachedLink, patience: float) -> None:
        with self._holding():
            if link.actor and (passing_on := self._locals.running.get(link.actor)):
                await passing_on
            async with self._changing:
                if link is self._current and not self._leaving:
                    await self._attach(link.session_id, link.mode_to_return_in, patience)

    async def _let_go(self, link: AttachedLink) -> None:
        if not (actor := link.actor):
            return link.close()
        try:
            await self._locals.release(actor, needed=link.is_needed)
        except TillerError as error:
            self.tell(ev.SystemNotice(f"Session {actor.id} has stopped. {error}", "error"))

    @contextlib.contextmanager
    def _holding(self) -> Iterator[None]:
        """Commands wait, in order, until it is clear where they go."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self._flush()

    def _flush(self) -> None:
        held, self._held = self._held, []
        for command in held:
            self.send(command)

    def _spawn(self, work: Awaitable[None]) -> None:
        def done(task: asyncio.Future[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._failure = self._failure or TillerError(explain(error))

        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(done)


def _lost(session_id: str) -> TillerError:
    return TillerError(
        f"The Tiller process that ran session {session_id} is gone; it may have been killed. "
        f"All that it showed is saved. To continue: tiller --resume {session_id}"
    )
