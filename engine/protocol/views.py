"""What clients are told about a session."""

from collections.abc import Sequence
from typing import Literal, Self

from msgspec import field

from engine.errors import ErrorCode
from engine.protocol.base import Data
from engine.protocol.entries import Entry
from engine.protocol.items import Attachment, Item, Mode, Question, QueuedMessage, Todo, Usage
from engine.protocol.loop import LoopView
from engine.protocol.settings import Settings
from engine.protocol.stream import StreamPayload

Lifecycle = Literal["live", "parking", "parked", "ending"]
AttachMode = Literal["mirror", "takeover", "observe"]
Activity = Literal["idle", "streaming", "tools", "waiting", "compacting", "rewinding"]

APPROVE_PLAN = "Approve"
REJECT_PLAN = "Reject"


def plan_approval(mode: Mode | None, edited: str | None) -> str:
    verdict = f"{APPROVE_PLAN} {mode}" if mode else APPROVE_PLAN
    return verdict if edited is None else f"{verdict}\n{edited}"


class ClientMeta(Data):
    kind: Literal["tui", "chat", "attach", "rpc", "server", "test", "editor"]
    instance: str = ""
    terminal: str | None = None
    history: Literal["full", "digest"] = "digest"
    tail_items: int = 120
    buffers: bool = False  # it answers `buffer_wanted`


class View(Settings, kw_only=True):
    """Every setting, and the mode."""

    mode: Mode = "ask"
    modes: tuple[Mode, ...] = ()  # what Shift+Tab cycles through


class Conversation(Data, kw_only=True):
    """Published whenever any of it changes. Replace, never merge."""

    session_id: str
    cwd: str
    name: str | None = None
    title: str = ""  # the name, or else the start of the first prompt
    view: View = View()
    activity: Activity = "idle"
    interrupted: bool = False  # `continue` would go on with a turn
    messages: int = 0
    usage: Usage = Usage()
    cost: float | None = None
    context_tokens: int = 0
    context_window: int = 0
    window_guessed: bool = False  # nothing has told the model's real window yet
    todos: tuple[Todo, ...] = ()
    queue: tuple[QueuedMessage, ...] = ()
    queued_message: str | None = None  # the newest in `queue`
    confined: bool | None = None  # whether unapproved commands are sandboxed; None until known
    jobs: int = 0  # running in the background
    repeats: int = 0  # prompts that `/every` sends
    driver: str | None = None  # what proposes turns, such as a plugin's name
    keep_warm: bool = False
    loop: LoopView | None = None  # the latest, running or not


Purpose = Literal["permission", "question", "plan", "trust", "download", "login", "hook", "other"]


class PromptRequest(Data, kw_only=True):
    """Something that waits for an `answer`.

    A `confirm` takes `y`, `yes`, `always`, `n` or `n: REASON`. A `question` takes comma-joined
    labels or free text. One with a `plan` takes `Approve` or `Approve MODE`, which an edited plan
    may follow on the next line, or `Reject`, or feedback to plan again with. Null cancels.
    """

    id: str
    kind: Literal["secret", "confirm", "question"]
    title: str
    prompt: str
    raised_at: int = 0
    tool: str | None = None  # set when a `confirm` is a permission ask
    why: str | None = None
    protected_why: str | None = None
    command: str | None = None
    diff: str | None = None
    reach: Literal["network", "outside"] | None = None  # what a yes gives beyond the sandbox
    rules: tuple[str, ...] = ()  # what "always" would save; empty if it is not on offer
    question: Question | None = None
    plan: str | None = None
    modes: tuple[Mode, ...] = ()  # to carry out the plan in; `Approve` alone takes the first
    purpose: Purpose = "other"
    call_id: str | None = None  # of the call that waits for a `confirm`
    asker: str | None = None  # the subagent or iteration that asks, if not the session itself


class TranscriptPage(Data):
    """Entries `start` onwards of the transcript, which has `total` in all."""

    start: int = 0
    total: int = 0
    entries: tuple[Entry, ...] = ()


class ChildTranscript(TranscriptPage):
    """`replay` is what a running subagent has in flight."""

    replay: tuple[StreamPayload, ...] = ()


class ExtraCommand(Data):
    """A slash command from the user's set-up. `kind` says how a client runs it.

    `prompt`: send what the `expand` query returns as `submit_prepared`. `plugin`: send
    `plugin_command`, and show its output. `plugin_prompt`: likewise, then submit its stdout.
    `interactive`: send `driver_start`. A plugin's are named PLUGIN:COMMAND.
    """

    name: str
    description: str
    kind: Literal["prompt", "plugin", "plugin_prompt", "interactive"]
    hint: str = ""
    values: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


class Catalog(Data):
    """What the user's set-up adds to a front end."""

    commands: tuple[ExtraCommand, ...] = ()
    keybinds: dict[str, str] = field(default_factory=dict)  # key to slash command
    # MCP resources, with descriptions. An Attachment's `path` may be one of these.
    resources: dict[str, str] = field(default_factory=dict)
    loaded: bool = False  # the set-up has been read, so only MCP servers can still add to this
    servers_starting: bool = False


class Prepared(Data):
    messages: tuple[Item, ...] = ()
    user_text: str | None = None
    attachments: tuple[Attachment, ...] = ()  # the files that its text mentions


class SubagentRow(Data, kw_only=True):
    handle_id: str
    name: str
    task: str
    status: Literal["running", "done", "failed", "cancelled", "timeout"]
    activity: str = ""
    seconds: int = 0
    tokens: int = 0
    cost: float | None = None


class SessionMeta(Data):
    session_id: str
    cwd: str
    read_only: bool = False


class Snapshot(Data, kw_only=True):
    meta: SessionMeta
    view: View
    conversation: Conversation
    streaming: bool
    replay: tuple[StreamPayload, ...]  # what is in flight after the last entry of `display_tail`
    pending_prompts: tuple[PromptRequest, ...]
    clients: dict[int, ClientMeta]
    input_owner: int | None
    display_tail: TranscriptPage
    draft: str = ""
    catalog: Catalog = field(default_factory=Catalog)
    subagents: tuple[SubagentRow, ...] = ()


class Status(Data, kw_only=True):
    session: str
    model: str
    lifecycle: Lifecycle
    tokens: dict[str, int]  # input and output
    cost: float
    messages: int
    streaming: bool
    auto_turns: int
    attached: int
    pending_prompts: int
    title: str = ""
    cwd: str = ""
    activity: Activity = "idle"
    working: bool = False  # anything is under way, if only a subagent in the background
    unread: bool = False  # its last turn ended with no terminal on it, and none has come since
    jobs: int = 0  # that run
    failure: str = ""  # why its last turn failed, if it did
    branch: str = ""  # of git, when it last worked


class ModelChoice(Data):
    """A row of the model picker. Prices are US dollars per million tokens."""

    name: str
    context_window: int | None = None
    input_price: float | None = None
    output_price: float | None = None
    base_url: str | None = None
    note: str = ""  # such as "2.7 GB download" or "needs OPENAI_API_KEY"
    ready: bool = True  # usable now, with no key to give and nothing to download


class SessionRow(Data, kw_only=True):
    """A stored session, as listed."""

    id: str
    name: str | None = None
    cwd: str | None = None
    title: str = ""
    model: str = ""
    updated_at_ms: int = 0
    messages: int = 0
    excerpt: str = ""  # the text that matched a search, or else the last reply's start
    branch: str = ""  # of git, when it last worked


class Point(Data, kw_only=True):
    """A prompt in the tree of a session's branches."""

    entry_id: str
    parent_id: str | None  # the prompt before it on its branch
    text: str
    reply: str = ""  # the start of the last reply to it
    ts_ms: int = 0
    current: bool = False  # on the branch that the session is on


class FileChange(Data):
    """What restoring would do to one file."""

    path: str
    action: Literal["restore", "create", "delete"]
    diff: str = ""
    edited_by_user: bool = False  # it may hold another's work; kept unless `overwrite` is given
    why: str | None = None  # the reason for that
    moved_from: str | None = None  # where it is now, if a move is undone


class FileLeft(Data):
    """A file or folder that has changed, and that no rewind puts back."""

    path: str
    why: str


class RestorePlan(Data):
    changes: tuple[FileChange, ...] = ()
    left: tuple[FileLeft, ...] = ()
    caveats: tuple[str, ...] = ()  # what else is known to stay as it is
    scope: str = ""  # where a command may have changed things unseen


class Progress(Data):
    text: str  # empty once the work is over
    done: int | None = None  # bytes
    total: int | None = None


class ContextReport(Data):
    window: int
    parts: dict[str, int]  # tokens of system, tools, instructions, messages, tool_results
    window_guessed: bool = False


class JobRow(Data):
    id: int
    command: str
    state: str  # active, kept, stopped, exited(N), or ended if its status is unknown
    seconds: float
    ports: tuple[int, ...] = ()  # TCP, as this machine reaches them
    output: str = ""  # the end of it, if it was asked for

    @property
    def running(self) -> bool:
        return self.state in ("active", "kept")


class Report(Data):
    """What a command tells, in plain text, for each front end to lay out."""

    intro: str = ""
    rows: Sequence[Sequence[str]] = ()
    columns: tuple[str, ...] = ()  # their headings; with none, a row is a name and its value
    output: str = ""  # its lines and spacing matter
    hint: str = ""
    title: str = ""  # for a panel, if it gets one

    def __str__(self) -> str:
        gap = " - " if self.columns else ": "
        rows = (gap.join(filter(None, row)) for row in (self.columns, *self.rows))
        return "\n".join(filter(None, (self.intro, self.output, *rows, self.hint)))


class CommandResult(Data):
    """The value of the `query_result` that answers an `engine_command`, and of any failed query."""

    kind: Literal["notice", "output", "error", "quit", "none", "unhandled"]
    text: str = ""
    code: ErrorCode | None = None  # of an error
    report: Report | None = None  # the parts of an `output` that has any

    @classmethod
    def of(cls, report: Report) -> Self:
        return cls("output", str(report), report=report)
