"""The Link that front ends hold. It stays the same while sessions move between processes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from dataclasses import replace

from engine.config.load import load_config
from engine.config.schema import Config
from engine.errors import TillerError
from engine.faults import explain
from engine.host.local import LocalSessions, at_work
from engine.host.seat import Seat
from engine.log.lookup import find_session
from engine.log.store import now_ms
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.views import AttachMode, ClientMeta, Status
from engine.session.actor import Actor
from engine.session.clients import NOBODY, Client
from engine.session.launch import Launch, Limits
from engine.session.opening import open_stored
from engine.session.session import Session

LISTEN_AFTER = 0.25  # seconds, so that the first frame comes first
MOVE_TIME = 40  # seconds that a session may take to turn up in the host
LEAVE_TIME = 2  # seconds that another process gets to confirm a detach
_UNANSWERED = "The session moved before it answered. Try again."
_HANDED_OVER = ev.Ended("handed_over")


class ChatLink:
    """`session` is an actor that has yet to run, or the id of a session in another process.

    `first` is sent once attached. `run` raises TillerError if the session is lost.
    """

    def __init__(
        self,
        session: Actor | str,
        meta: ClientMeta,
        launch: Launch | None = None,
        *,
        mode: AttachMode = "mirror",
        first: Sequence[c.Command] = (),
    ) -> None:
        self.parting_words: str | None = None
        self.moving = False  # to the host, which takes as long as the step in progress
        self.config = _config_of(session)
        self.first_session_id = session.id if isinstance(session, Actor) else session
        self.events = Client(NOBODY)
        self._start, self._meta, self._mode = session, meta, mode
        self._launch = launch or Launch()
        self._locals = LocalSessions()
        self._seat: Seat | None = None
        self._held = list(first)
        self._holds = 0
        self._seq = 0
        self._leaving = False
        self._failure: Exception | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._moving = asyncio.Lock()
        self._begun = asyncio.Event()
        self._attached = asyncio.Event()

    @property
    def remote(self) -> bool:
        return not isinstance(self._seat.actor if self._seat else self._start, Actor)

    @property
    def observing(self) -> bool:
        return (self._seat.mode if self._seat else self._mode) == "observe"

    def __aiter__(self) -> AsyncIterator[ev.Envelope]:
        return self.events

    async def run(self) -> None:
        listening = asyncio.create_task(self._listen())
        try:
            start = self._start
            self._start = start.id if isinstance(start, Actor) else start
            await self._sit(start, self._mode, MOVE_TIME)
            del start  # It would keep a session's memory after a switch.
            self._begun.set()
            while working := {*self._tasks, *self._locals.running.values()}:
                await asyncio.wait(working)
        finally:
            for task in (listening, *self._tasks, *self._locals.running.values()):
                task.cancel()
            self.events.close()
            await self._locals.close()
        if self._failure:
            raise self._failure

    def send(self, command: c.Command) -> None:
        if self._holds or not self._seat:
            self._held.append(command)
        elif isinstance(command, c.Resume) and not command.fork:
            self._holds += 1
            self._spawn(self._resume(self._seat, command))
        elif self._seat.owns_input or not isinstance(command, c.SetDraft):
            if isinstance(command, c.Attach):
                self._seat.mode = command.mode
            self._seat.send(command)

    def tell(self, event: ev.Event) -> None:
        """Add an event that is for this front end alone."""
        session_id = self._seat.session_id if self._seat else ""
        self.events.deliver(ev.Envelope(session_id, self._seq, now_ms(), event))

    def take_over(self) -> None:
        self._mode = "mirror"  # for the sessions that it switches to
        self.send(c.Attach(self._meta, "takeover"))

    def quit(self) -> None:
        """End a local session, unless others are attached. Leave a remote one running."""
        self._spawn(self._leave(keep=False))

    def detach(self) -> None:
        """Leave the session running. If no host can start, say so and stay attached."""
        self._spawn(self._leave(keep=True, may_stay=True))

    def hang_up(self) -> None:
        """The terminal is gone. Work in progress goes on, within the `[host]` limits."""
        seat, keep = self._seat, False
        if seat and (actor := seat.actor) and at_work(actor) and not self._leaving:
            from engine.host.hangups import restrain_if_unattended

            if keep := actor.session.workspace.config.host.survive_hangup or seat.has_company:
                restrain_if_unattended(actor, seat.client)
        self._spawn(self._leave(keep=keep, hung_up=True))

    async def board(self) -> list[Status]:
        """The live sessions of every Tiller process, oldest first."""
        from engine.host.directory import began, survey

        found = {status.session: status for _, status in (await survey()).sessions}
        found |= {actor.id: actor.status() for actor in self._locals.running if not actor.ended}
        return sorted(found.values(), key=began)

    async def switch(self, session_id: str) -> None:
        """Go to a live or stored session. If that raises TillerError, nothing has changed."""
        from engine.host.directory import locate

        await self._begun.wait()
        async with self._moving:
            if not (left := self._seat) or self._leaving or left.session_id == session_id:
                return
            target: Actor | str = session_id
            with self._holding():
                if not await locate(session_id):
                    fresh = replace(self._launch, model=None, base_url=None, mode=None, fork=False)
                    target = await open_stored(replace(fresh, resume=session_id, limits=Limits()))
                await self._sit(target, "observe" if self._mode == "observe" else "mirror")
            self._spawn(self._let_go(left))

    async def _sit(self, target: Actor | str, mode: AttachMode, patience: float = 0) -> None:
        attach = c.Attach(self._meta, mode)
        if isinstance(target, Actor):
            seat = Seat(target, target.id, attach)
            self._spawn(self._outlast(self._locals.start(target)))
        else:
            from engine.host import client, directory

            if not (name := await directory.locate(target, patience)):
                raise TillerError(_lost(target))
            seat = Seat(await client.join(name, target), target, attach)
        for lost in self._seat.unanswered if self._seat else ():
            self.tell(ev.Refusal(0, tag_of(lost), _UNANSWERED, id=lost.id, code="moving"))
        self._seat = seat
        self._spawn(self._relay(seat))
        self._flush()

    async def _outlast(self, running: asyncio.Task[None]) -> None:
        await running

    async def _relay(self, seat: Seat) -> None:
        last: ev.Event | None = None
        patience = 0
        with contextlib.closing(seat), contextlib.ExitStack() as reloading:
            async for envelope in seat:
                last = envelope.event
                if seat is not self._seat:
                    continue
                if isinstance(last, ev.Reloading):
                    reloading.enter_context(self._holding())
                if isinstance(last, ev.Reloading) or last == _HANDED_OVER:
                    patience = MOVE_TIME
                elif isinstance(last, ev.Attached):
                    self._attached.set()
                if last != _HANDED_OVER or self._leaving:
                    self._seq = envelope.seq
                    self.events.deliver(envelope)
                if isinstance(last, ev.AttachRefused):
                    raise TillerError(last.message)
            if seat is self._seat:
                await self._after(seat, last, patience)

    async def _after(self, seat: Seat, last: ev.Event | None, patience: float) -> None:
        if last == _HANDED_OVER:
            await self._follow(seat, patience)
        elif last == ev.Ended("host_shutdown"):
            again = f"To continue: tiller --resume {seat.session_id}"
            self.parting_words = f"The session was stopped by `tiller host stop`. {again}"
        elif last and seat.is_own_leaving(last) and not self._leaving:
            await self._let_go(seat)
        elif not (isinstance(last, ev.Ended) or self._leaving):
            if seat.actor or not seat.client:
                raise TillerError(_lost(seat.session_id))
            await self._follow(seat, patience)  # It may have moved while this client was frozen.

    async def _follow(self, seat: Seat, patience: float) -> None:
        if self._leaving:
            return
        with self._holding():
            if seat.actor and (passing_on := self._locals.running.get(seat.actor)):
                await passing_on
            async with self._moving:
                if seat is self._seat and not self._leaving:
                    await self._sit(seat.session_id, seat.mode_to_return_in, patience)

    async def _leave(self, *, keep: bool, may_stay: bool = False, hung_up: bool = False) -> None:
        await self._begun.wait()
        async with self._moving:
            if self._leaving or not (seat := self._seat):
                return
            self._leaving = True
        had_jobs = seat.has_jobs
        if not (actor := seat.actor):
            seat.send(c.Detach(hung_up=hung_up))
            asyncio.get_running_loop().call_later(LEAVE_TIME, seat.close)
        elif keep or seat.has_company:
            if at_work(actor):
                self.tell(ev.SystemNotice("Moving to the background once this step is over."))
            self.moving = True
            try:
                await self._locals.hand_over(actor, seat.client if hung_up else 0)
            except TillerError as error:
                if may_stay and not actor.ended:
                    self._leaving = self.moving = False
                    return self.tell(ev.SystemNotice(str(error), "error"))
                await self._locals.end(actor)
                raise
        else:
            await self._locals.end(actor)
        if not actor or actor.end_reason == "handed_over":
            but = ", but its background jobs were stopped" if had_jobs else ""
            self.parting_words = (
                f"The session goes on{but}. To return: tiller attach {seat.session_id}"
            )

    async def _let_go(self, seat: Seat) -> None:
        """A local session goes to the host if anything needs it, and otherwise ends."""
        if not (actor := seat.actor):
            return seat.close()
        pinned = isinstance(actor.current, Session) and actor.current.keep_warm
        if at_work(actor) or seat.has_company or pinned:
            try:
                return await self._locals.hand_over(actor)
            except TillerError as error:
                self.tell(ev.SystemNotice(f"Session {actor.id} has stopped. {error}", "error"))
        await self._locals.end(actor)

    async def _resume(self, seat: Seat, command: c.Resume) -> None:
        from engine.host.directory import locate

        try:
            found = await asyncio.to_thread(find_session, command.query)
            if found == seat.session_id or not await locate(found):
                return seat.send(command)
            await self.switch(found)
            by_id = found.lower().startswith(command.query.strip().lower())
            self.tell(ev.Resumed(command.id, seat.session_id, found, "id" if by_id else "name"))
        except TillerError as error:
            failure = {"kind": "error", "text": str(error), "code": error.code}
            self.tell(ev.QueryResult(command.id, failure, seat.client))
        finally:
            self._holds -= 1
            self._flush()

    async def _listen(self) -> None:
        await asyncio.sleep(LISTEN_AFTER)
        from engine.host.hangups import take_notes

        await self._attached.wait()  # A snapshot replaces whatever was told before it.
        if self._seat and self._meta.kind != "rpc" and not self._leaving:
            for note in take_notes(self._seat.session_id):
                self.tell(ev.SystemNotice(note, "warning"))
        try:
            await self._locals.listen()
        except OSError as error:
            text = f"Other terminals cannot attach to this session: {error.strerror}."
            self.tell(ev.SystemNotice(text, "warning"))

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

    def _spawn(self, work: Coroutine[object, None, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._failure = self._failure or TillerError(explain(error))

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)


def _config_of(session: Actor | str) -> Config:
    return session.session.workspace.config if isinstance(session, Actor) else load_config()


def _lost(session_id: str) -> str:
    return (
        f"The Tiller process that ran session {session_id} is gone; it may have been killed. "
        f"All that it showed is saved. To continue: tiller --resume {session_id}"
    )
