"""The session's only writer: decide, append, sync, publish, start jobs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial

from engine.errors import TillerError
from engine.faults import explain
from engine.log.store import LogUnwritable, now_ms
from engine.process.clock import leave_out_suspensions
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.views import AttachMode, ClientMeta, Conversation, JobRow, Status
from engine.session import views
from engine.session.audience import HOST, Subscriber
from engine.session.decide import decide
from engine.session.history import snapshots
from engine.session.inbox import Inbox
from engine.session.launch import Launch
from engine.session.lifecycle import parking, switching
from engine.session.lifecycle.parking import Parked
from engine.session.session import Session
from engine.session.step import Work
from engine.session.turn import interruptions
from engine.session.turn.advancing import advance

JOBS_EXIT_TIME = 3
_BACKLOG = 32  # waiting steps, beyond which clients get a turn after each
_REVIVED = (
    "This session's log was deleted while open, and has been written again. "
    "What else was in its folder is lost."
)
_PRESENCE = (ev.ClientJoined, ev.ClientLeft, ev.InputOwnerChanged, ev.Reloading)


class Actor:
    def __init__(self, session: Session | Parked) -> None:
        self.current = session
        self.on_commit: list[Callable[[], None]] = []
        self.ended = False
        self.end_reason: c.EndReason | None = None
        self.finished = asyncio.Event()
        self._step, self.audience = session.step, session.step.audience
        self._inbox = Inbox(self._step, self._obey)
        self._seq = 0
        self._told: Conversation | None = None
        self._timer: tuple[c.Command, asyncio.TimerHandle] | None = None
        # What opening the session said waits for a client. Its entries are in their snapshot.
        self.audience.hold([e for e in self._step.events if isinstance(e, ev.SystemNotice)])
        self._step.events.clear()

    @property
    def id(self) -> str:
        return self.current.log.id

    @property
    def session(self) -> Session:
        assert isinstance(self.current, Session), "it is parked"
        return self.current

    @property
    def at_work(self) -> bool:
        return isinstance(self.current, Session) and bool(self.current.running.now)

    @property
    def active_jobs(self) -> list[JobRow]:
        """Those that would stop if the session ended."""
        now = self.current
        rows = now.project.tools.jobs.rows() if isinstance(now, Session) else []
        return [row for row in rows if row.state == "active"]

    def status(self) -> Status:
        now = self.current
        return now.status if isinstance(now, Parked) else views.status(now)

    def relaunch(self) -> Launch:
        """How another process goes on with this session, once it has been handed over."""
        now = self.current
        if isinstance(now, Parked):
            launch = now.launch
        else:
            launch = replace(switching.launch_again(now), jobs=now.project.tools.parcel)
        return replace(launch, resume=self.id, fork=False, carry_on=True)

    def announce(self, event: ev.Event, only: int | None = None) -> None:
        """Publish one of the host's own events, in order with the session's."""
        say = self._step.emit if only is None else partial(self._step.tell, only)
        self._step.mailbox.put_nowait(partial(say, event))

    def connect(self) -> "LocalLink":
        """A client that has yet to send `attach`. It must send `detach` when it goes."""
        return LocalLink(self, self.audience.connect())

    def link(self, meta: ClientMeta, mode: AttachMode = "mirror") -> "LocalLink":
        link = self.connect()
        link.send(c.Attach(meta, mode))
        return link

    def send(self, command: c.Command, sender: int = HOST) -> None:
        if self._inbox.receive(command, sender) and isinstance(self.current, Session):
            self.current.running.interrupt()

    async def run(self) -> None:
        leave_out_suspensions()
        try:
            await self._take_step(self._finish_restore)
            while not self.ended:
                await self._take_step(await self._step.mailbox.get())
                if self._step.mailbox.qsize() > _BACKLOG:
                    await asyncio.sleep(0)
        finally:
            self.ended = True
            self._set_timer(None)
            self.current.log.close()
            self.audience.close()
            self.finished.set()
            self._inbox.close()
            await self._step.stop_tasks(JOBS_EXIT_TIME)

    async def _obey(self, command: c.Command, sender: int) -> None:
        before = self.current
        if isinstance(self.current, Parked):
            self.current = await parking.decide_parked(self.current, command, sender)
        if isinstance(self.current, Session):
            self.current = await decide(self.current, command, sender) or self.current
        if self.current is not before:
            self._inbox.refuse_owed()
            self._finish_restore()

    def _finish_restore(self) -> None:
        if isinstance(now := self.current, Session) and now.state.restoring:
            self._inbox.perform(snapshots.finish_restore(now))

    async def _take_step(self, work: Work) -> None:
        try:
            if self.current.log.revive():
                self._step.notice(_REVIVED, "warning")
            self._do(work)
            self._do(self._advance)
            await self.current.log.sync()
        except Exception as error:
            await self._reopen(error)
        self._publish()
        self._set_timer(parking.next_timer(self.current))
        for listener in self.on_commit:
            listener()

    def _do(self, work: Work) -> None:
        """A fault costs the turn. One in the log costs the step, and is raised again by `sync`."""
        try:
            work()
        except Exception as error:
            if not self.current.log.failure:
                interruptions.report_fault(self.session, error)

    def _advance(self) -> None:
        if isinstance(session := self.current, Session) and not session.log.failure:
            advance(session, cancel_due=self._inbox.cancel_due)
            if switching.ready_to_hand_over(session) and self._inbox.free:
                self._inbox.perform(switching.finish_hand_over(session))

    async def _reopen(self, error: Exception) -> None:
        """Nothing of the step is shown, acknowledged or started, and memory is not trusted."""
        failure = error if isinstance(error, TillerError) else TillerError(explain(error))
        broken, step = self.session, self._step
        presence = [event for event in step.take()[0] if isinstance(event, _PRESENCE)]
        interrupted = self._told.activity != "idle" if self._told else False
        switching.abandon(broken)
        ending = self._inbox.ending
        # If recovery cannot be logged either, the next turn logs what was unfinished.
        for writable in () if ending else (True, False):
            step.take()
            try:
                self.current = await switching.reopen(broken, self.current.log, writable=writable)
                await self.current.log.sync()
                break
            except Exception as again:
                if not (writable and isinstance(again, LogUnwritable)):
                    ending = c.End("error")
                    break
        if ending:
            step.take()
            await step.parted()
        step.events[:0] = presence
        self._inbox.refuse_unsaved(failure)
        interruptions.report_loss(step, failure, in_turn=interrupted)
        if ending or not self.at_work:
            step.emit(ev.Ended(ending.reason) if ending else ev.Idle())

    def _publish(self) -> None:
        step, last = self._step, self._step.events[-1:]
        if last and isinstance(last[0], ev.Ended):
            self.ended, self.end_reason = True, last[0].reason
            self._inbox.refuse_unread(last[0].reason)
        self._inbox.committed()
        events, private, effects = step.take()
        session = self.current
        if isinstance(session, Session) and (now := views.conversation(session)) != self._told:
            self._told = now
            self.audience.note_queue(now.queue)
            # Whoever waits for `idle` or `ended` finds the final state there already.
            closing = bool(events) and isinstance(events[-1], ev.Idle)
            events.insert(len(events) - closing, ev.ConversationChanged(now))
        addressed = [(e.client if isinstance(e, ev.Attached) else None, e) for e in events]
        # `ended` is the last that a client hears, or else its own leaving.
        left = {event.client for event in events if isinstance(event, ev.ClientLeft)}
        ordered = sorted(
            (*addressed, *private), key=lambda e: (type(e[1]) is ev.Ended, e[0] not in left)
        )
        for only, event in ordered:
            self._seq += only is None
            step.trace.write_event(event)
            self.audience.deliver(ev.Envelope(self.id, self._seq, now_ms(), event), only)
        for effect in effects:
            effect()

    def _set_timer(self, wanted: tuple[float, c.Command] | None) -> None:
        if self._timer and not (wanted and wanted[1] == self._timer[0]):
            self._timer[1].cancel()
            self._timer = None
        if wanted and not self._timer:
            delay, command = wanted
            self._timer = command, asyncio.get_running_loop().call_later(delay, self.send, command)


class LocalLink:
    """A client's end of an actor in this process: commands in, events out."""

    def __init__(self, actor: Actor, client: Subscriber) -> None:
        self._actor, self.client = actor, client

    async def run(self) -> None:
        await self._actor.run()

    def send(self, command: c.Command) -> None:
        self._actor.send(command, self.client.id)

    def close(self) -> None:
        self.send(c.Detach())

    def __aiter__(self) -> AsyncIterator[ev.Envelope]:
        return self.client
