"""The session's only writer: decide, append, sync, publish, start jobs."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from functools import partial
from itertools import count

from engine.errors import TillerError
from engine.faults import explain
from engine.log.store import LogUnwritable, now_ms
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.views import ClientMeta, Conversation
from engine.session import attaching, cancelling, interruptions, views
from engine.session.clients import Client
from engine.session.decide import decide
from engine.session.jobs import Work
from engine.session.session import Session
from engine.session.turn import advance

JOBS_EXIT_TIME = 3
_CARRY_TEXT = (c.Submit, c.Steer, c.FollowUp, c.EditQueued, c.Prompt, c.Interject)


class Actor:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.on_commit: Callable[[], None] = lambda: None
        self.ended = False
        self._desk = session.desk
        self._client_ids = count(1)
        self._seq = 0
        self._told: Conversation | None = None

    def link(self, meta: ClientMeta) -> "LocalLink":
        client = Client(next(self._client_ids), meta)
        self._desk.mailbox.put_nowait(lambda: attaching.attach(self.session, client))
        return LocalLink(self, client)

    def send(
        self, command: c.Command, client: int, done: asyncio.Future[None] | None = None
    ) -> None:
        """`done` is resolved once the command is durable, or fails if it was refused."""
        if isinstance(command, c.Cancel):
            cancelling.interrupt_jobs(self.session)
        self._desk.mailbox.put_nowait(partial(self._obey, command, client, done))

    async def run(self) -> None:
        # What opening the session said is for its first client, who should be attached first.
        notices = [each for each in self._desk.events if isinstance(each, ev.SystemNotice)]
        self._desk.events.clear()
        try:
            await self._step(await self._desk.mailbox.get())
            await self._step(lambda: self._desk.events.extend(notices))
            while not self.ended:
                await self._step(await self._desk.mailbox.get())
        finally:
            self.ended = True
            self.session.log.close()
            await self._stop_jobs()

    async def _obey(
        self, command: c.Command, client: int, done: asyncio.Future[None] | None
    ) -> None:
        self._desk.trace.write("command", tag_of(command))
        error = None
        try:
            self.session = await decide(self.session, command, client) or self.session
        except Exception as caught:
            error = caught if isinstance(caught, TillerError) else TillerError(explain(caught))
            text = command.text if isinstance(command, _CARRY_TEXT) else None
            self.session.emit(ev.Refusal(client, tag_of(command), str(error), text))
            if isinstance(error, LogUnwritable) and self.session.busy:
                interruptions.abandon_turn(self.session, error)
        if done:
            self._desk.effects.append(partial(_settle, done, error))

    async def _step(self, work: Work) -> None:
        try:
            if inspect.isawaitable(result := work()):
                await result
            advance(self.session)
            await self.session.log.sync()
        except Exception as error:
            interruptions.abandon_turn(self.session, error)
        self._publish()
        effects, self._desk.effects = self._desk.effects, []
        for effect in effects:
            effect()
        self.on_commit()

    def _publish(self) -> None:
        events, self._desk.events = self._desk.events, []
        if (now := views.conversation(self.session)) != self._told:
            self._told = now
            # Whoever waits for `idle` or `ended` finds the final state there already.
            closing = bool(events) and isinstance(events[-1], ev.Idle | ev.Ended)
            events.insert(len(events) - closing, ev.ConversationChanged(now))
        for event in events:
            private = event.client if isinstance(event, ev.Attached) else None
            self._seq += private is None
            envelope = ev.Envelope(self.session.log.id, self._seq, now_ms(), event)
            self._desk.trace.write_event(event)
            for client in self._desk.clients.values():
                if private in (None, client.id):
                    client.deliver(envelope)
            self.ended = self.ended or isinstance(event, ev.Ended)

    async def _stop_jobs(self) -> None:
        for task in self._desk.tasks:
            if not task.cancelling():
                task.cancel()
        if self._desk.tasks:
            await asyncio.wait(self._desk.tasks, timeout=JOBS_EXIT_TIME)


def _settle(done: asyncio.Future[None], error: Exception | None) -> None:
    if not done.cancelled():
        done.set_exception(error) if error else done.set_result(None)


class LocalLink:
    """A Link to an actor in this process."""

    def __init__(self, actor: Actor, client: Client) -> None:
        self._actor, self.client = actor, client

    async def run(self) -> None:
        await self._actor.run()

    def send(self, command: c.Command) -> None:
        self._actor.send(command, self.client.id)

    def __aiter__(self) -> AsyncIterator[ev.Envelope]:
        return self.client
