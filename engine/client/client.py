"""The client that every front end and program uses to talk to a session."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from itertools import count
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from engine.client.link import CommandId, Link, answered_id
from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.items import Attachment
from engine.protocol.queries import SessionQuery
from engine.protocol.settings import Setting
from engine.protocol.views import Catalog, CommandResult, Conversation, Snapshot, SubagentRow

T = TypeVar("T")


class Client:
    """Keeps a session's latest state, turns answers into awaitables, and catches up after lag.

    All three happen as `events` is read, so something must keep reading it. Every method that
    awaits an answer raises TillerError if the session refuses, or ends first.
    """

    def __init__(self, link: Link, *, hears_others: bool = False) -> None:
        self.conversation = Conversation(session_id="", cwd="")
        self.catalog = Catalog()
        self.subagents: tuple[SubagentRow, ...] = ()
        self.prompts: set[str] = set()  # the ids of those that are open
        self.client = 0  # the number that the session knows this client by
        self.owner: int | None = 0  # of the input
        self.others: set[int] = set()  # the clients that are attached beside this one
        self.ended = False
        self._link, self._hears_others = link, hears_others
        # Some answers go to every client, so each takes its own stretch of the reserved ids.
        self._ids = count(2**63 + 2**32 + (int.from_bytes(os.urandom(3)) << 32))
        self._answers: dict[CommandId, asyncio.Future[ev.Event]] = {}
        self._lag: ev.Envelope | None = None  # until the session has made up for it
        self._resyncs: set[CommandId] = set()
        self._seq = self._cancelled_turns = 0
        self._news = asyncio.Event()

    @property
    def busy(self) -> bool:
        return self.conversation.activity != "idle"

    @property
    def working(self) -> bool:
        """Whether a cancel would stop anything."""
        helped = any(row.status == "running" for row in self.subagents)
        return self.busy or helped or bool(self.conversation.driver)

    @property
    def why_read_only(self) -> str:
        """Why this client may not type. Empty if it may."""
        return "" if self.owner == self.client else "Another terminal has that session's input."

    @property
    def behind(self) -> bool:
        """Events were missed, so the state here is not the session's yet."""
        return self._lag is not None

    async def events(self) -> AsyncIterator[ev.Envelope]:
        """All but the answers that were awaited, and others' refusals unless `hears_others`.

        Missed events are fetched again. `lagged` shows only if they are gone, before a snapshot.
        """
        try:
            async for envelope in self._link:
                if isinstance(event := envelope.event, ev.Lagged):
                    self._lag = envelope
                    self._resyncs.add(id := self.new_id())
                    self.send(c.Resync(since_seq=self._seq, id=id))
                    continue
                if isinstance(event, ev.Attached) and (lag := self._lag):
                    yield lag
                self._seq = envelope.seq
                hidden = self._note(event)
                self._news.set()
                if not hidden:
                    yield envelope
        finally:
            self.ended = True
            self._news.set()
            while self._answers:
                self._answers.popitem()[1].set_result(_ENDED)

    def send(self, command: c.Command) -> None:
        """Without waiting. A refusal is among the events."""
        self._link.send(command)

    def new_id(self) -> int:
        return next(self._ids)

    def ask(self, make: Callable[[int], c.Command]) -> asyncio.Future[ev.Event]:
        """Send the command that `make` builds around a fresh id. The result is its answer."""
        answer = asyncio.Future[ev.Event]()
        if self.ended:
            answer.set_result(_ENDED)
        else:
            self._answers[id := self.new_id()] = answer
            self.send(make(id))
        return asyncio.shield(answer)

    async def request(self, make: Callable[[int], c.Command]) -> Any:
        """As `ask`, but the result is the answer's value, and a refusal raises."""
        match answer := await self.ask(make):
            case ev.Refusal():
                raise self._error_for(answer)
            case ev.QueryResult(value={"kind": "error", "text": text} as failure):
                raise TillerError(text, failure.get("code"))
            case ev.QueryResult(value=value) | ev.SettingChanged(value):
                return value
        return answer

    async def do(self, command: c.Command) -> None:
        """Returns once what the command did is on disk. Its `id` is filled in here."""
        await self.request(lambda id: replace(command, id=id))

    async def query(self, query: SessionQuery, shape: type[T]) -> T:
        return msgspec.convert(await self.request(lambda id: c.Query(id, query)), shape)

    async def run(
        self, name: str, arg: str = "", files: tuple[Attachment, ...] = ()
    ) -> CommandResult:
        value = await self.request(lambda id: c.EngineCommand(id, name, arg, files))
        return msgspec.convert(value, CommandResult)

    async def set(self, setting: Setting) -> ev.AppliedSetting:
        applied: ev.AppliedSetting = await self.request(lambda id: c.Set(id, setting))
        if not applied.ok:
            raise TillerError(applied.message)
        return applied

    async def resume(self, query: str, *, fork: bool = False) -> ev.Resumed:
        resumed: ev.Resumed = await self.request(lambda id: c.Resume(id, query, fork))
        return resumed

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until the condition holds, or the session ends. It is tried after events."""
        while not (condition() or self.ended):
            self._news.clear()
            await self._news.wait()

    async def turn_finished(self) -> bool:
        """Wait until the session is idle. False if its turn was cancelled, or it was left."""

        def course() -> tuple[str, int]:
            return self.conversation.session_id, self._cancelled_turns

        before = course()
        await self.until(lambda: not self.busy or course() != before)
        return course() == before and not self.ended

    def _error_for(self, refusal: ev.Refusal) -> TillerError:
        return TillerError(refusal.reason, refusal.code)

    def _note(self, event: ev.Event) -> bool:
        """True if the event is not to be passed on."""
        match event:
            case ev.Attached(client, snapshot):
                self._attach(client, snapshot)
            case ev.ConversationChanged(digest):
                self.conversation = digest
            case ev.CatalogChanged(catalog):
                self.catalog = catalog
            case ev.SubagentRows(rows):
                self.subagents = rows
            case ev.Cleared() | ev.Resumed():
                self.subagents = ()
            case ev.PromptRaised(request):
                self.prompts.add(request.id)
            case ev.PromptResolved(prompt_id):
                self.prompts.discard(prompt_id)
            case ev.ClientJoined(client) if client != self.client:
                self.others.add(client)
            case ev.ClientLeft(client):
                self.others.discard(client)
            case ev.InputOwnerChanged(to=owner):
                self.owner = owner
            case ev.CommandDone() | ev.Refusal() if event.id in self._resyncs:
                self._resyncs.remove(event.id)
                self._lag = self._lag if self._resyncs else None
                return True
            case ev.Aborted():
                self._cancelled_turns += 1
            case ev.Refusal(client) if client not in (self.client, 0):
                return not self._hears_others
        if (id := answered_id(event, self.client)) not in self._answers:
            return False
        self._answers.pop(id).set_result(event)
        return True

    def _attach(self, client: int, snapshot: Snapshot) -> None:
        self.client, self.owner, self._lag = client, snapshot.input_owner, None
        self.others = snapshot.clients.keys() - {client}
        self.conversation, self.catalog = snapshot.conversation, snapshot.catalog
        self.subagents = snapshot.subagents
        self.prompts = {request.id for request in snapshot.pending_prompts}


_ENDED = ev.Refusal(0, "", "This session has ended. Resume it to go on.", code="ended")
