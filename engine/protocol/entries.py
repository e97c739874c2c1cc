"""Log entries. docs/reference/log-format.md says what each does on replay."""

from typing import Any, Literal

from msgspec import field

from engine.protocol.base import Data, Sparse
from engine.protocol.items import (
    Item,
    Mode,
    Question,
    QueuedMessage,
    Repeat,
    Todo,
    ToolResult,
    Usage,
)
from engine.protocol.loop import IterationRow, LoopOutcome, LoopSpec, Signal
from engine.protocol.review import Comment
from engine.protocol.settings import Setting

FORMAT_VERSION = 1


class Header(Data, kw_only=True):
    format_version: int
    session_id: str
    parent_session_id: str | None = None
    parent_tip_entry_id: str | None = None
    model: str = ""
    created_at_ms: int = 0
    cwd: str | None = None
    owner_session_id: str | None = None  # set for a subagent or a loop's iteration
    masked: bool = False  # secrets are masked before they are logged


class BasePayload(Sparse, tag_field="kind"):
    pass


class HeaderWritten(BasePayload, tag="header"):
    header: Header


class ItemAdded(BasePayload, tag="item"):
    item: Item
    queue_id: str | None = None  # delivers that queued message in the same line: exactly once
    copy_of: str | None = None  # the entry that this repeats, on returning to another branch


class UsageCounted(BasePayload, tag="usage"):
    usage: Usage
    cost: float | None = None  # US dollars; None if the price is unknown
    aside: bool = False  # a summary or side question: says nothing of the context's size


class Cancelled(BasePayload, tag="cancelled"):
    reason: str
    error: bool = False


class Compacted(BasePayload, tag="compaction"):
    digest: tuple[Item, ...]
    prefix_end: int
    kept_from: int
    degraded: bool

    @property
    def title(self) -> str:
        fate = "dropped, with no summary" if self.degraded else "summarised"
        return f"Earlier messages were {fate}"


class Restored(Data):
    """An item that a summary had replaced, which the transcript still has."""

    item: Item
    copy_of: str
    shown_before: int  # the entries of the transcript that come before it


class BranchMoved(BasePayload, tag="branch_move"):
    keep_items: int
    keep_shown: int | None = None  # entries of the transcript, if not just those items'
    restored: tuple[Restored, ...] = ()


class Superseded(BasePayload, tag="supersede"):
    digest: tuple[Item, ...]


class AskRaised(BasePayload, tag="pending_ask"):
    id: str
    summary: str
    protected_why: str | None = None
    tool_use_id: str | None = None
    tool: str | None = None
    why: str | None = None
    command: str | None = None
    diff: str | None = None
    rules: tuple[str, ...] = ()  # what "always" would save
    basis: str | None = None  # what the tool saw when it asked, to notice later changes
    input: dict[str, Any] | None = None  # the call's arguments, if a hook rewrote them


class AskResolved(BasePayload, tag="ask_resolved"):
    id: str
    allowed: bool


class QuestionRaised(BasePayload, tag="pending_question"):
    id: str
    question: Question
    tool_use_id: str | None = None
    plan: str | None = None
    modes: tuple[Mode, ...] = ()  # in which the plan can be carried out


class QuestionResolved(BasePayload, tag="question_resolved"):
    id: str
    answer: str


class Renamed(BasePayload, tag="rename"):
    name: str


class GitBranchSeen(BasePayload, tag="git_branch"):
    """The git branch that the session has last worked on. Empty if it is on none now."""

    name: str


class ModeSet(BasePayload, tag="mode_set"):
    mode: str


class TodosSet(BasePayload, tag="todos"):
    items: tuple[Todo, ...]
    by_tool: bool = False  # the model wrote the list, so needs no reminder of it


# The kinds below never change the projection.


class SettingSet(BasePayload, tag="setting"):
    setting: Setting


class Unchecked(Data):
    """A guard of a skill, command or agent that Tiller cannot apply."""

    owner: str
    what: str
    matcher: str | None = None  # of tools, as in Claude Code's hooks; None covers all


class Terms(BasePayload, tag="terms"):
    """What the session was started with, besides its model and mode."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    add_dirs: tuple[str, ...] = ()
    append_system_prompt: str = ""
    max_requests: int | None = None
    max_cost: float | None = None
    spent: float = 0  # of `max_cost`; later usage adds to it
    trusted: str | None = None  # the digest of the set-up that `--trust` accepted
    tools: tuple[str, ...] | None = None  # all that a named agent may use
    unchecked: tuple[Unchecked, ...] = ()  # of those in use; the calls that they cover ask
    in_use: tuple[str, ...] = ()  # each `skill:NAME` or `agent:NAME`, whose own hooks run


class SystemReplaced(BasePayload, tag="system_replaced"):
    """Requests use `text` in place of the leading system item."""

    text: str
    recipe: str
    told: dict[str, str] = field(default_factory=dict)  # as in a user item


class MessageQueued(BasePayload, tag="queued"):
    """Adds a message to the queue, or replaces the one with its id."""

    message: QueuedMessage
    position: int | None = None


class MessageDropped(BasePayload, tag="unqueued"):
    id: str


class RepeatSet(BasePayload, tag="repeat"):
    """Adds or replaces the repeat with that number, or with none ends it."""

    number: int
    repeat: Repeat | None = None


class ToolStarted(BasePayload, tag="tool_started"):
    tool_use_id: str


class ToolFinished(BasePayload, tag="tool_finished"):
    """Keeps a result safe while other calls of the same reply are still open."""

    result: ToolResult


class UserShellSet(BasePayload, tag="user_shell"):
    """The `!command` that is running, or None once it has ended."""

    command: str | None = None


class KnownJob(Sparse):
    id: int
    began_at_ms: int
    command: str
    kept_in: str | None = None  # the file for its output, if it is to outlive Tiller


class JobsKnown(BasePayload, tag="jobs"):
    """The jobs and shells that the model takes to be running. The last wins."""

    jobs: tuple[KnownJob, ...] = ()


class FilesSaved(BasePayload, tag="files"):
    """Names a record in the private file store. Only a restore has an `after`, which ends it."""

    change: str
    moment: Literal["before", "after"]
    snapshot: str  # the same as `change`, except in what 0.1.0 wrote
    restore: bool = False
    by_user: bool = False  # a `!command` or a revert, which is no part of a turn


class FilesChanged(BasePayload, tag="files_changed"):
    """Ends a turn that changed files. The lines of very many files are not counted."""

    changes: tuple[str, ...]
    files: int
    added: int = 0
    removed: int = 0


class CommentSet(BasePayload, tag="comment"):
    """Adds a comment to the review, or replaces the one with its id."""

    comment: Comment


class CommentsDropped(BasePayload, tag="comments_dropped"):
    ids: tuple[str, ...]


class SeenMarked(BasePayload, tag="seen"):
    path: str
    version: str
    seen: bool = True


class Reverted(BasePayload, tag="reverted"):
    change: str
    what: str
    undone: bool = False  # it no longer waits to be undone
    wrote: tuple[str, ...] = ()  # git's names for the contents that it put in place


class Rewound(BasePayload, tag="rewound"):
    """Opens a rewind, and so marks the place that undoing it returns to."""

    conversation: bool
    files: bool


class Noted(BasePayload, tag="note"):
    """Shown in the transcript and never sent: a private shell command, a side question."""

    title: str
    text: str
    markdown: bool = False
    private: bool = False  # left out of every export


class Imported(BasePayload, tag="imported"):
    """Ends the entries that came from another agent's session."""

    agent: str
    id: str
    digest: str  # of that conversation, to tell whether it has gone on since


class LoopStarted(BasePayload, tag="loop_started"):
    spec: LoopSpec


class LoopContinued(BasePayload, tag="loop_continued"):
    spec: LoopSpec


class LoopGuided(BasePayload, tag="loop_guided"):
    """Adds guidance, or replaces that with its id. Empty text removes it."""

    message: QueuedMessage


class HatChosen(BasePayload, tag="hat_chosen"):
    hat: str


class IterationBegan(BasePayload, tag="iteration_began"):
    row: IterationRow
    signals: tuple[Signal, ...] = ()  # those in its prompt
    waiting: tuple[Signal, ...] = ()  # those left for other hats
    guidance: tuple[QueuedMessage, ...] = ()
    notes_digest: str = ""  # of the scratchpad


class IterationEnded(BasePayload, tag="iteration_ended"):
    row: IterationRow
    signals: tuple[Signal, ...] = ()
    content: str = ""  # its last reply
    progressed: bool = False
    malformed_streak: int = 0
    completed: bool = False


class LoopStopped(BasePayload, tag="loop_stopped"):
    outcome: LoopOutcome
    crashed: bool = False  # written on reopening, so the time since the last entry was not spent


class Unknown(BasePayload, tag="unknown"):
    """Stands in for a kind from another release. Never written."""

    name: str = "unknown"


LoopPayload = (
    LoopStarted
    | LoopContinued
    | LoopGuided
    | HatChosen
    | IterationBegan
    | IterationEnded
    | LoopStopped
)
Payload = (
    HeaderWritten
    | ItemAdded
    | UsageCounted
    | Cancelled
    | Compacted
    | BranchMoved
    | Superseded
    | AskRaised
    | AskResolved
    | QuestionRaised
    | QuestionResolved
    | Renamed
    | GitBranchSeen
    | ModeSet
    | TodosSet
    | SettingSet
    | Terms
    | SystemReplaced
    | MessageQueued
    | MessageDropped
    | RepeatSet
    | ToolStarted
    | ToolFinished
    | UserShellSet
    | JobsKnown
    | FilesSaved
    | FilesChanged
    | CommentSet
    | CommentsDropped
    | SeenMarked
    | Reverted
    | Rewound
    | Noted
    | Imported
    | LoopPayload
    | Unknown
)


class Entry(Data, kw_only=True):
    id: str
    parent_id: str | None = None
    ts_ms: int = 0
    payload: Payload


def is_private(payload: Payload) -> bool:
    """A `!!command` leaves these two, which no export holds. A `!command` is an item as well."""
    is_output = isinstance(payload, Noted) and payload.private
    return is_output or isinstance(payload, UserShellSet)
