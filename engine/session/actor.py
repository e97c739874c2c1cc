"""The session's only writer: decide, append, sync, publish, start jobs."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial
from itertools import count

from engine.errors import TillerError
from engine.faults import explain
from engine.log.store import LogUnwritable, now_ms
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.views import AttachMode, ClientMeta, Conversation, Status
from engine.session import attaching, cancelling, interruptions, lifecycle, messages, parking, views
from engine.session.clients import HOST, Client
from engine.session.decide import decide
from engine.session.jobs import Work
from engine.session.launch import Launch
from engine.session.parking import Parked
from engine.session.session import Refused, Session
from engine.session.turn import advance

JOBS_EXIT_TIME = 3
_HAVE_REPLIES = (c.Query, c.EngineCommand, c.PluginCommand, c.Set, c.Resume)
_BACKLOG = 32  # waiting steps, beyond which clients get a turn after each


class Actor:
    def __init__(self, session: Session | Parked) -> None:
        self.current = session
        self.on_commit: Callable[[], None] = lambda: None
        self.ended = False
        self.end_reason: c.EndReason | None = None
        self.finished = asyncio.Event()
        self._unread: deque[tuple[c.Command, int]] = deque()
        self._desk = session.desk
        self._client_ids = count(1)
        self._seq = 0
        self._told: Conversation | None = None
        self._timer: tuple[c.Command, asyncio.TimerHandle] | None = None
        # What opening the session said waits for a client. Its entries are in their snapshot.
        self._desk.unheard += [e for e in self._desk.events if isinstance(e, ev.SystemNotice)]
        self._desk.events.clear()

    @property
    def id(self) -> str:
        return self.current.log.id

    @property
    def session(self) -> Session:
        assert isinstance(self.current, Session), "it is parked"
        return self.current

    def status(self) -> Status:
        now = self.current
        return now.status if isinstance(now, Parked) else views.status(now)

    def relaunch(self) -> Launch:
        """How another process goes on with this session, once it has been handed over."""
        now = self.current
        launch = now.launch if isinstance(now, Parked) else lifecycle.stored_settings_win(now)
        return replace(launch, resume=self.id, fork=False, carry_on=True)

    def announce(self, event: ev.Event, only: int | None = None) -> None:
        """Publish one of the host's own events, in order with the session's."""

        def publish() -> None:
            if only is None:
                self._desk.events.append(event)
            else:
                self._desk.private.append((only, event))

        self._desk.mailbox.put_nowait(publish)

    def connect(self) -> "LocalLink":
        """A client that has yet to send `attach`. It must send `detach` when it goes."""
        client = Client(next(self._client_ids))
        self._desk.audience.known[client.id] = client
        return LocalLink(self, client)

    def link(self, meta: ClientMeta, mode: AttachMode = "mirror") -> "LocalLink":
        link = self.connect()
        link.send(c.Attach(meta, mode))
        return link

    def watch(self) -> "LocalLink":
        """The host's own link: exempt from ownership, and no reason to stay awake."""
        self._desk.audience.watchers.append(client := Client(HOST))
        return LocalLink(self, client)

    def send(
        self, command: c.Command, sender: int = HOST, done: asyncio.Future[None] | None = None
    ) -> None:
        """`done` is resolved once the command is durable, or fails if it was refused."""
        urgent = isinstance(command, c.Cancel) and sender in (HOST, self._desk.audience.owner)
        if urgent and isinstance(self.current, Session):
            cancelling.interrupt_jobs(self.current)
        self._desk.cancels_due += isinstance(command, c.Cancel)
        self._unread.append((command, sender))
        self._desk.mailbox.put_nowait(partial(self._obey, command, sender, done))

    async def run(self) -> None:
        try:
            await self._step(lambda: None)
            while not self.ended:
                await self._step(await self._desk.mailbox.get())
                if self._desk.mailbox.qsize() > _BACKLOG:
                    await asyncio.sleep(0)
        finally:
            self.ended = True
            self._set_timer(None)
            self.current.log.close()
            for client in self._desk.audience.known.values():
                client.close()
            self.finished.set()
            await self._desk.stop_tasks(JOBS_EXIT_TIME)

    async def _obey(
        self, command: c.Command, sender: int, done: asyncio.Future[None] | None
    ) -> None:
        self._unread.popleft()
        self._desk.cancels_due -= isinstance(command, c.Cancel)
        self._desk.trace.write("command", tag_of(command))
        error = None
        try:
            if reason := attaching.refusal(self._desk.audience, command, sender):
                raise Refused(reason, "not_owner")
            if isinstance(self.current, Parked):
                self.current = (
                    await parking.decide_parked(self.current, command, sender) or self.current
                )
            if isinstance(self.current, Session):
                self.current = await decide(self.current, command, sender) or self.current
        except Exception as caught:
            error = caught if isinstance(caught, TillerError) else TillerError(explain(caught))
            self._refuse(command, sender, error)
        else:
            if command.id is not None and not isinstance(command, _HAVE_REPLIES):
                self._desk.private.append((sender, ev.CommandDone(command.id)))
        if done:
            self._desk.effects.append(partial(_settle, done, error))

    def _refuse(self, command: c.Command, sender: int, error: TillerError) -> None:
        refusal = messages.refusal(sender, command, error)
        if isinstance(command, c.Attach):
            self._desk.private.append((sender, ev.AttachRefused(str(error))))
        elif sender == HOST or sender in self._desk.audience.attached:
            self._desk.events.append(refusal)
        else:
            self._desk.private.append((sender, refusal))
        if (
            isinstance(error, LogUnwritable)
            and isinstance(now := self.current, Session)
            and now.busy
        ):
            interruptions.abandon_turn(now, error)

    async def _step(self, work: Work) -> None:
        try:
            if inspect.isawaitable(result := work()):
                await result
            if isinstance(session := self.current, Session):
                advance(session)
                await lifecycle.hand_over_if_ready(session)
                await session.log.sync()
        except Exception as error:
            if isinstance(self.current, Session):
                interruptions.abandon_turn(self.current, error)
        self._publish()
        effects, self._desk.effects = self._desk.effects, []
        for effect in effects:
            effect()
        self._set_timer(parking.next_timer(self.current))
        self.on_commit()

    def _publish(self) -> None:
        desk = self._desk
        events, desk.events = desk.events, []
        if ev.Ended("handed_over") in events[-1:]:
            reason = "The session was moving to another process. Send that again."
            events[-1:-1] = [
                messages.refusal(sender, command, TillerError(reason, "moving"))
                for command, sender in self._unread
                if isinstance(command, messages.Message | c.Interject)
            ]
        if (
            isinstance(self.current, Session)
            and (now := views.conversation(self.current)) != self._told
        ):
            self._told = now
            # Whoever waits for `idle` or `ended` finds the final state there already.
            closing = bool(events) and isinstance(events[-1], ev.Idle | ev.Ended)
            events.insert(len(events) - closing, ev.ConversationChanged(now))
        addressed = [(e.client if isinstance(e, ev.Attached) else None, e) for e in events]
        for only, event in (*addressed, *desk.private):
            self._seq += only is None
            desk.trace.write_event(event)
            desk.audience.deliver(ev.Envelope(self.id, self._seq, now_ms(), event), only)
            if isinstance(event, ev.Ended):
                self.ended, self.end_reason = True, event.reason
        desk.private.clear()

    def _set_timer(self, wanted: tuple[float, c.Command] | None) -> None:
        if self._timer and not (wanted and wanted[1] == self._timer[0]):
            self._timer[1].cancel()
            self._timer = None
        if wanted and not self._timer:
            delay, command = wanted
            self._timer = command, asyncio.get_running_loop().call_later(delay, self.send, command)


def _settle(done: asyncio.Future[None], error: Exception | None) -> None:
    if not done.cancelled():
        done.set_exception(error) if error else done.set_result(None)


class LocalLink:
    """A client's end of an actor in this process: commands in, events out."""

    def __init__(self, actor: Actor, client: Client) -> None:
        self._actor, self.client = actor, client

    async def run(self) -> None:
        await self._actor.run()

    def send(self, command: c.Command) -> None:
        self._actor.send(command, self.client.id)

    def close(self) -> None:
        self.send(c.Detach())

    def __aiter__(self) -> AsyncIterator[ev.Envelope]:
        return self.client
