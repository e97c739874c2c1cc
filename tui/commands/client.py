"""A front end's side of a session: its latest state, and replies as awaitables."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from engine.errors import TillerError
from engine.protocol import events as ev
from engine.protocol.base import tag_of
from engine.protocol.commands import (
    Answer,
    Cancel,
    Command,
    EngineCommand,
    Query,
    Resume,
    Resync,
    Set,
    SetMode,
)
from engine.protocol.items import Attachment
from engine.protocol.queries import SessionQuery
from engine.protocol.settings import Setting
from engine.protocol.views import (
    Catalog,
    CommandResult,
    Conversation,
    PromptRequest,
    Snapshot,
    SubagentRow,
)

if TYPE_CHECKING:
    from engine.host.chat import ChatLink

T = TypeVar("T")
Role = Literal["owner", "mirror", "observer"]

_SETUP_TIME = 3  # seconds; no event says that a set-up has loaded and adds no commands
_IDS_PER_CLIENT = 2**32  # some replies carry only an id, so each client has its own range
_NOT_YOURS = {
    "mirror": "Another terminal has the input. /takeover brings it here.",
    "observer": "This terminal only watches. /takeover brings the input here.",
}


class SessionClient:
    """Every method that awaits a reply raises TillerError if the session declines."""

    def __init__(self, link: "ChatLink | Callable[[], ChatLink]") -> None:
        self._link = link
        self.conversation = Conversation(session_id="", cwd="")
        self.catalog = Catalog()
        self.subagents: tuple[SubagentRow, ...] = ()
        self.setup_changed = asyncio.Event()
        self.setup_due: float | None = None  # on the loop's clock; None until trust is answered
        self.client = 0
        self.others: set[int] = set()  # the clients that are attached beside this one
        self.draft_is_news = False  # the latest snapshot's draft may be one that we have not seen
        self._owner: int | None = 0
        self._confirming: set[str] = set()
        self._resyncing = False
        self._ids = count(1)
        self._replies: dict[int, tuple[str, asyncio.Future[Any]]] = {}
        self._turn_waiters: list[asyncio.Future[bool]] = []

    @property
    def linked(self) -> bool:
        return not callable(self._link)

    @property
    def link(self) -> "ChatLink":
        assert not callable(self._link), "`connect` comes first"
        return self._link

    async def connect(self) -> None:
        """In a thread, so that keys echo while the engine loads."""
        if callable(self._link):
            self._link = await asyncio.to_thread(self._link)

    @property
    def busy(self) -> bool:
        return self.conversation.activity != "idle"

    @property
    def working(self) -> bool:
        """Whether a cancel would stop anything."""
        helped = any(row.status == "running" for row in self.subagents)
        return self.busy or helped or bool(self.conversation.driver)

    @property
    def role(self) -> Role:
        if self._owner == self.client:
            return "owner"
        return "observer" if self.link.observing else "mirror"

    @property
    def hindrance(self) -> str:
        """Why this client may not type. Empty if it may."""
        return _NOT_YOURS.get(self.role, "")

    def send(self, command: Command) -> None:
        if self.linked:  # Before that there are only drafts, and attaching saves the latest.
            self.link.send(command)

    def observe(self, event: ev.Event) -> bool:
        """Take note of an event. True if it is not to be shown: a reply, or another's business."""
        match event:
            case ev.Attached(client, snapshot):
                self._attach(client, snapshot)
            case ev.CatalogChanged(catalog):
                self.catalog = catalog
                self.setup_changed.set()
            case ev.SubagentRows(rows):
                self.subagents = rows
            case ev.PromptRaised(request):
                self._note_prompt(request)
            case ev.PromptResolved(prompt_id) if prompt_id in self._confirming:
                self._confirming.remove(prompt_id)
                self._expect_setup()
            case ev.Cleared():
                self._begin_session()
            case ev.ConversationChanged(digest):
                self.conversation = digest
            case ev.Lagged():
                self._resync()
                self._lose_replies()
            case ev.ClientJoined(client) if client != self.client:
                self.others.add(client)
            case ev.ClientLeft(client):
                self.others.discard(client)
            case ev.InputOwnerChanged(to=owner):
                if owner == self.client != self._owner:
                    self._resync()  # for the draft that the last owner left
                self._owner = owner
            case ev.Dequeued():
                return self.role != "owner"
            case ev.Aborted() | ev.Idle():
                self._end_turn(finished=isinstance(event, ev.Idle))
            case ev.QueryResult(id, value, client) if client == self.client:
                return self._resolve(id, value)
            case ev.SettingChanged(applied):
                return self._resolve(applied.id, applied)
            case ev.Resumed(id):
                self._begin_session()
                return self._resolve(id, event)
            case ev.Refusal(client) if client not in (self.client, 0):
                return True
            case ev.Refusal(_, command, reason):
                asked = (id for id, (tag, _) in self._replies.items() if tag == command)
                return self._resolve(next(asked, 0), TillerError(self.hindrance or reason))
        return False

    def answer(self, request: PromptRequest, value: str | None) -> None:
        """Backing out of a prompt that holds up the turn stops the turn, if this client may."""
        holds_turn = request.tool or (request.kind == "question" and request.plan is None)
        stops = value is None and holds_turn and self.role == "owner"
        self.send(Cancel() if stops else Answer(request.id, value))

    def cycle_mode(self) -> None:
        view = self.conversation.view
        modes = view.modes or (view.mode,)
        mode = modes[(modes.index(view.mode) + 1) % len(modes) if view.mode in modes else 0]
        self.send(SetMode(mode))
        # A second press may come before the session's word on the first.
        if self.role == "owner":
            self.conversation = replace(self.conversation, view=replace(view, mode=mode))

    async def turn_finished(self) -> bool:
        """Wait until the session is idle. False if its turn was cancelled."""
        if not self.busy:
            return True
        waiter: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._turn_waiters.append(waiter)
        return await waiter

    async def query(self, query: SessionQuery, shape: type[T]) -> T:
        return msgspec.convert(await self.request(lambda id: Query(id, query)), shape)

    async def run(
        self, name: str, arg: str = "", files: tuple[Attachment, ...] = ()
    ) -> CommandResult:
        value = await self.request(lambda id: EngineCommand(id, name, arg, files))
        return msgspec.convert(value, CommandResult)

    async def set(self, setting: Setting) -> ev.AppliedSetting:
        applied: ev.AppliedSetting = await self.request(lambda id: Set(id, setting))
        if not applied.ok:
            raise TillerError(applied.message)
        return applied

    async def resume(self, query: str, *, fork: bool = False) -> ev.Resumed:
        resumed: ev.Resumed = await self.request(lambda id: Resume(id, query, fork))
        return resumed

    async def request(self, make: Callable[[int], Command]) -> Any:
        command = make(id := self.client * _IDS_PER_CLIENT + next(self._ids))
        reply = asyncio.get_running_loop().create_future()
        self._replies[id] = (tag_of(command), reply)
        self.send(command)
        value = await reply
        if isinstance(value, TillerError):
            raise value
        if isinstance(value, dict) and value.get("kind") == "error":
            raise TillerError(value["text"])
        return value

    def _resync(self) -> None:
        self._resyncing = True
        self.send(Resync(self.client))

    def _attach(self, client: int, snapshot: Snapshot) -> None:
        before, self.conversation = self.conversation, snapshot.conversation
        same_session = before.session_id == self.conversation.session_id
        if before.session_id and not self._resyncing:
            self._lose_replies()
        if not (same_session and self.busy):
            self._end_turn(finished=same_session)
        knew_draft = same_session and self.role == "owner" and not self._resyncing
        self.client, self._owner, self._resyncing = client, snapshot.input_owner, False
        self.others = snapshot.clients.keys() - {client}
        self.draft_is_news = self.role == "owner" and not knew_draft
        self.catalog, self.subagents = snapshot.catalog, snapshot.subagents
        self._confirming.clear()
        self._expect_setup()
        for request in snapshot.pending_prompts:
            self._note_prompt(request)

    def _begin_session(self) -> None:
        self.subagents = ()
        self._expect_setup()

    def _note_prompt(self, request: PromptRequest) -> None:
        if request.kind == "confirm" and not request.tool:
            self._confirming.add(request.id)
            self._expect_setup()

    def _expect_setup(self) -> None:
        now = asyncio.get_running_loop().time()
        self.setup_due = None if self._confirming else now + _SETUP_TIME
        self.setup_changed.set()

    def _end_turn(self, *, finished: bool) -> None:
        while self._turn_waiters:
            if not (waiter := self._turn_waiters.pop(0)).done():
                waiter.set_result(finished)

    def _lose_replies(self) -> None:
        for id in list(self._replies):
            self._resolve(id, TillerError("The session's reply was lost. Try again."))

    def _resolve(self, id: int, value: object) -> bool:
        if id not in self._replies:
            return False
        if not (reply := self._replies.pop(id)[1]).done():
            reply.set_result(value)
        return True
