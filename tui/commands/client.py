"""A front end's side of a session: its latest state, and replies as awaitables."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from engine.errors import TillerError
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.commands import Command, EngineCommand, Query, Resume, Resync, Set, SetMode
from engine.protocol.link import Link
from engine.protocol.queries import SessionQuery
from engine.protocol.settings import Setting
from engine.protocol.views import CommandResult, Conversation

T = TypeVar("T")


class SessionClient:
    """Every method that awaits a reply raises TillerError if the session declines."""

    def __init__(self, link: Link) -> None:
        self.send = link.send
        self.conversation = Conversation(session_id="", cwd="")
        self._client = 0
        self._ids = count(1)
        self._replies: dict[int, tuple[str, asyncio.Future[Any]]] = {}
        self._turn_waiters: list[asyncio.Future[bool]] = []

    @property
    def busy(self) -> bool:
        return self.conversation.activity != "idle"

    def observe(self, event: ev.Event) -> bool:
        """Take note of an event. True if it is a reply that its caller will report."""
        match event:
            case ev.Attached(client, snapshot):
                self._client, self.conversation = client, snapshot.conversation
            case ev.ConversationChanged(digest):
                self.conversation = digest
            case ev.Lagged():
                self.send(Resync(self._client))
                for id in list(self._replies):
                    self._resolve(id, TillerError("The session's reply was lost. Try again."))
            case ev.Aborted() | ev.Idle():
                while self._turn_waiters:
                    if not (waiter := self._turn_waiters.pop(0)).done():
                        waiter.set_result(isinstance(event, ev.Idle))
            case ev.QueryResult(id, value, client) if client == self._client:
                return self._resolve(id, value)
            case ev.SettingChanged(applied):
                return self._resolve(applied.id, applied)
            case ev.Resumed(id):
                return self._resolve(id, event)
            case ev.Refusal(client, command, reason) if client == self._client:
                asked = (id for id, (tag, _) in self._replies.items() if tag == command)
                return self._resolve(next(asked, 0), TillerError(reason))
        return False

    def cycle_mode(self) -> None:
        view = self.conversation.view
        modes = view.modes or (view.mode,)
        mode = modes[(modes.index(view.mode) + 1) % len(modes) if view.mode in modes else 0]
        self.send(SetMode(mode))
        # A second press may come before the session's word on the first.
        self.conversation = replace(self.conversation, view=replace(view, mode=mode))

    async def turn_finished(self) -> bool:
        """Wait until the session is idle. False if its turn was cancelled."""
        if not self.busy:
            return True
        waiter: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._turn_waiters.append(waiter)
        return await waiter

    async def query(self, query: SessionQuery, shape: type[T]) -> T:
        return msgspec.convert(await self._request(lambda id: Query(id, query)), shape)

    async def run(self, name: str, arg: str = "") -> CommandResult:
        value = await self._request(lambda id: EngineCommand(id, name, arg))
        return msgspec.convert(value, CommandResult)

    async def set(self, setting: Setting) -> ev.AppliedSetting:
        applied: ev.AppliedSetting = await self._request(lambda id: Set(id, setting))
        if not applied.ok:
            raise TillerError(applied.message)
        return applied

    async def resume(self, query: str, *, fork: bool = False) -> ev.Resumed:
        resumed: ev.Resumed = await self._request(lambda id: Resume(id, query, fork))
        return resumed

    async def _request(self, make: Callable[[int], Command]) -> Any:
        command = make(id := next(self._ids))
        reply = asyncio.get_running_loop().create_future()
        self._replies[id] = (tag_of(command), reply)
        self.send(command)
        value = await reply
        if isinstance(value, TillerError):
            raise value
        if isinstance(value, dict) and value.get("kind") == "error":
            raise TillerError(value["text"])
        return value

    def _resolve(self, id: int, value: object) -> bool:
        if id not in self._replies:
            return False
        if not (reply := self._replies.pop(id)[1]).done():
            reply.set_result(value)
        return True
