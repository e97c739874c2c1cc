"""What handlers work on: the log, what is running, and the way to tell clients."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct, field

from engine.errors import TillerError
from engine.faults import explain
from engine.log import files
from engine.log.state import SHOWN, State
from engine.log.store import SessionLog
from engine.protocol import entries as e
from engine.protocol.commands import Command
from engine.protocol.events import Event, PromptRaised, PromptResolved, Stream, SystemNotice
from engine.protocol.items import Mode, UserItem
from engine.protocol.settings import Settings
from engine.protocol.stream import Done, Failed, MessageHistory, StreamPayload
from engine.protocol.views import Catalog, Conversation, PromptRequest, TranscriptPage
from engine.providers.model import Model
from engine.session.jobs import Desk, Jobs
from engine.session.launch import Launch
from engine.session.live import Journal, Live, Piece
from engine.session.prompts import request_for
from engine.session.secrets import masked_entry
from engine.session.workspace import Workspace
from engine.tools.tool import Tool

if TYPE_CHECKING:
    from engine.log.tree import Tree
    from engine.session.subagents import Subagents


class Refused(TillerError):
    """A command cannot be carried out, and has changed nothing."""


class Turn(Struct):
    """From a prompt to the final reply. It keeps the model and settings that it began with."""

    jobs: Jobs
    model: Model | None
    settings: Settings
    waiting: bool = False  # for the model or a hook
    equipped: bool = False  # its tool list is settled
    requests: int = 0
    vetted: set[str] = field(default_factory=set)  # the items that hooks have seen
    calls: set[str] = field(default_factory=set)  # under review or running
    approved: dict[str, e.AskRaised] = field(default_factory=dict)  # by call, until it starts
    paused: bool = False  # the provider asked to be sent the history again
    extensions: int = 0
    compactions: int = 0  # since the last reply


class UserCommand(Struct):
    """A `!command` that is running."""

    id: str
    command: str
    private: bool
    jobs: Jobs
    output: Live = field(default_factory=Live)


class Dialog(Struct):
    """A prompt that leaves no entries, such as for a secret."""

    request: PromptRequest
    then: Callable[[str | None], None]


class Driver(Protocol):
    """Proposes turns: a plugin, or the loop."""

    name: str
    runs_detached: bool

    def takes(self, command: Command) -> bool:
        """True if it has dealt with the command, in place of the session."""

    def session_is_free(self) -> None:
        """No turn runs and nothing is queued. While there is a driver, `idle` is not published."""

    def revoke(self, reason: str) -> None: ...


class StandIn(Protocol):
    """Another session's transcript, which clients see in place of this one's."""

    def page(self, items: int, before: int | None) -> TranscriptPage: ...

    def in_flight(self) -> tuple[StreamPayload, ...]: ...


class RunningLoop(Driver, Protocol):
    """A driver whose turns are those of child sessions."""

    mirror: StandIn | None

    @property
    def digest(self) -> Conversation | None: ...

    @property
    def checking(self) -> str | None: ...

    def advance(self) -> None: ...

    def tell(self, source: str, text: str) -> None: ...


class Session:
    def __init__(
        self,
        desk: Desk,
        launch: Launch,
        log: SessionLog,
        workspace: Workspace,
        parent: "Session | None" = None,
    ) -> None:
        self.desk, self.launch, self.log, self.workspace = desk, launch, log, workspace
        self.parent = parent
        self.jobs = self.new_jobs()
        self.journal = Journal(files.journal_path(log.id))
        self.live = Live()
        self.draft = ""

        self.model: Model | None = None
        self.open_models: dict[tuple[str, str | None], Model] = {}
        self.may_download = {launch.model}  # naming a model is a yes to fetching it

        self.turn: Turn | None = None
        self.compaction: Jobs | None = None
        self.loading: Jobs | None = None
        self.user_command: UserCommand | None = None
        self.fetches: dict[Jobs, UserItem] = {}  # messages that wait for their MCP resources
        self.dialogs: dict[str, Dialog] = {}
        self.tree: Tree | None = None  # as last read
        self.winding_down = False  # something has ended: the queue or `idle` is next
        self.todos_seen = self.state.todos  # as of the last turn's end
        self.chases_todos = True  # a turn is extended for the todos that it left open
        self.warned: set[str] = set()
        self.last_outcome: Done | Failed | None = None

        self.preparing: set[str] = set()  # what turns must wait for
        self.setup_error: Exception | None = None
        self.declined_trust: str | None = None
        self.start_source: str | None = "resume" if self.state.history.items else "startup"
        self.greeting: str | None = None  # from `session_start` hooks, for the next request
        self.catalog = Catalog()
        self.own_tools: Sequence[Tool[Any]] = ()
        self.tool_tokens = 0  # as of the last request
        self.allowed_tools: Collection[str] | None = None  # a named agent's

        self.children: set[asyncio.Event] = set()  # each is set once a child has saved and ended
        self.subagents: Subagents | None = None
        self.driver: Driver | None = None
        self.loop: RunningLoop | None = None  # the driver, if that is a loop
        self.limits, self.cost_before_limits = launch.limits, self.state.cost or 0
        self.auto_turns = 0
        self.keep_warm = launch.keep_warm
        self.handing_over = False

    @property
    def state(self) -> State:
        return self.log.state

    @property
    def mode(self) -> Mode:
        return (self.parent or self).state.mode

    @property
    def busy(self) -> bool:
        return bool(self.turn or self.compaction or self.loop)

    def require_idle(self, action: str) -> None:
        if self.busy:
            what = "turn" if self.turn else "loop" if self.loop else "summary"
            raise Refused(
                f"Cannot {action} during a {what}. Wait for it, or cancel it first.", "busy"
            )

    def new_jobs(self, on_error: Callable[[Exception], None] | None = None) -> Jobs:
        return Jobs(self.desk, on_error or (lambda error: self.notice(explain(error), "error")))

    def record(self, payload: e.Payload) -> None:
        """Append an entry, masked. Clients hear of it once it is durable."""
        entry = self.log.append(masked_entry(payload, self.workspace.tools.masker))
        if isinstance(payload, SHOWN):
            self.stream(MessageHistory((entry,)))
        elif isinstance(payload, e.AskRaised | e.QuestionRaised):
            self.emit(PromptRaised(request := request_for(entry)))
            self.notify("blocked", request.prompt)
        elif isinstance(payload, e.AskResolved | e.QuestionResolved):
            self.emit(PromptResolved(payload.id))

    def checkpoint_if_due(self) -> None:
        if save := self.log.checkpoint():
            self.jobs.start(lambda: asyncio.to_thread(save))

    def emit(self, event: Event) -> None:
        self.desk.events.append(event)

    def stream(self, payload: StreamPayload) -> None:
        self.emit(Stream(payload))

    def stream_live(self, pieces: Sequence[Piece]) -> None:
        self.live.add(pieces)
        self.journal.add(pieces)
        for piece in pieces:
            self.stream(piece)

    def reset_live(self) -> None:
        """What was streaming is in the log now."""
        self.live = Live()
        self.journal.restart(self.last_item_id)

    def clear_live(self) -> None:
        """Nothing is streaming, and nothing will."""
        self.live = Live()
        self.desk.effects.append(self._drop_journal)

    def _drop_journal(self) -> None:
        if not self.turn:
            self.journal.remove()

    @property
    def last_item_id(self) -> str:
        origins = self.state.history.origins
        return origins[-1].id if origins else ""

    def notice(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        self.emit(SystemNotice(text, level))

    def warn_once(self, text: str, topic: str | None = None) -> None:
        if (topic or text) not in self.warned:
            self.warned.add(topic or text)
            self.notice(text, "warning")

    def warn_later(self, text: str) -> None:
        """For code that runs outside the actor."""
        self.jobs.report(self.warn_once, text)

    def notify(self, kind: str, detail: str) -> None:
        if not self.parent and (hooks := self.workspace.hooks):
            self.desk.effects.append(lambda: hooks.notify(kind, detail))
