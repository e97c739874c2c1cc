"""Events: what a session tells its clients. Clients skip those they do not know."""

from typing import Any, Literal

from msgspec import field

from engine.errors import ErrorCode
from engine.protocol.base import Data
from engine.protocol.commands import EndReason
from engine.protocol.loop import IterationRow, LoopView, Signal
from engine.protocol.stream import StreamPayload
from engine.protocol.views import (
    Catalog,
    Conversation,
    Lifecycle,
    ModelChoice,
    Progress,
    PromptRequest,
    Snapshot,
    SubagentRow,
    TranscriptPage,
    View,
)

Trigger = Literal["user", "queued_auto", "event_auto", "plugin_command", "compaction"]


class BaseEvent(Data, tag_field="ev"):
    pass


class Attached(BaseEvent, tag="attached"):
    """A client's first event, and the reply to `resync`. It replaces all that the client knew."""

    client: int
    snapshot: Snapshot


class Lagged(BaseEvent, tag="lagged"):
    """This client fell behind and missed events. It should send `resync`."""

    dropped: int


class TurnStarted(BaseEvent, tag="turn_started"):
    """`turn_baseline` is the number of items that the history had before the turn."""

    turn_baseline: int
    trigger: Trigger
    user_text: str | None = None


class Stream(BaseEvent, tag="stream"):
    """Progress of the turn."""

    event: StreamPayload


class Steered(BaseEvent, tag="steered"):
    """A steer is on disk. `delivered` is false if no turn is running to take it yet."""

    text: str
    delivered: bool


class Dequeued(BaseEvent, tag="dequeued"):
    """This text goes back to the prompt: an undelivered message, or a rewound one.

    `written` is for `set_draft`. It has U+FDD0 to U+FDD3 for each `@`, `!`, `/` and backtick that
    is only text.
    """

    text: str
    written: str | None = None  # `text` for a draft, if some of it must not run or attach


class Aborted(BaseEvent, tag="aborted"):
    """The turn was cancelled."""

    context_saved: bool


class Idle(BaseEvent, tag="idle"):
    """No turn follows."""


class ConversationChanged(BaseEvent, tag="conversation"):
    """The session's state, whole."""

    digest: Conversation


class TranscriptReplaced(BaseEvent, tag="transcript"):
    """The transcript is another one now, after a rewind or a change of session."""

    tail: TranscriptPage
    replay: tuple[StreamPayload, ...] = ()
    draft: str = ""  # the unsent text of a session that was just opened


class Cleared(BaseEvent, tag="cleared"):
    """An empty conversation has begun."""

    session_id: str


class Resumed(BaseEvent, tag="resumed"):
    """Another session is open now."""

    id: int
    old_id: str
    new_id: str
    via: Literal["name", "id", "fork"]


class AppliedSetting(Data):
    id: int
    setting: str
    ok: bool
    message: str
    view: View


class SettingChanged(BaseEvent, tag="setting_changed"):
    """The reply to `set`."""

    applied: AppliedSetting


class QueryResult(BaseEvent, tag="query_result"):
    """The reply to the command that `client` sent with this id."""

    id: int
    value: Any
    client: int = 0


class PromptRaised(BaseEvent, tag="prompt"):
    """Something waits for an `answer`."""

    request: PromptRequest


class PromptResolved(BaseEvent, tag="prompt_resolved"):
    """That prompt is closed, whoever closed it."""

    prompt_id: str


class CompactionStarted(BaseEvent, tag="compaction_started"):
    """A summary is being written. `disclosure` says which model reads the history."""

    source: Literal["manual", "auto", "overflow"]
    disclosure: str


class CompactionApplied(BaseEvent, tag="compaction_applied"):
    """The summary has replaced the older history. The session's id stays the same."""

    previous_session_id: str
    session_id: str
    queued_restored: int
    msg_count: int


class CompactionFailed(BaseEvent, tag="compaction_failed"):
    """The history is as it was."""

    message: str
    panicked: bool = False


class CompactionCancelled(BaseEvent, tag="compaction_cancelled"):
    """The history is as it was."""


class CallDenied(BaseEvent, tag="call_denied"):
    """A rule, the mode, a hook or the user kept a call from running. `by` names a subagent."""

    tool: str
    input: dict[str, Any]
    reason: str
    by: str | None = None


class CommandDone(BaseEvent, tag="done"):
    """What the command with this `id` did is on disk. Only its sender hears this."""

    id: int | str


class Refusal(BaseEvent, tag="refused"):
    """A command changed nothing. `text` is the message that it carried, to put back."""

    client: int
    command: str
    reason: str
    text: str | None = None
    written: str | None = None  # `text` for a draft, if some of it must not run or attach
    id: int | str | None = None  # the command's
    code: ErrorCode = "refused"


class SystemNotice(BaseEvent, tag="system_notice"):
    """A line for the user that is not part of the history."""

    text: str
    level: Literal["info", "warning", "error"] = "info"


class LoaderProgress(BaseEvent, tag="loader_progress"):
    """A model is being downloaded, converted or loaded, or other slow work goes on."""

    event: Progress


class ModelUnavailable(BaseEvent, tag="model_unavailable"):
    """The chosen model could not be made ready. These might be."""

    message: str
    alternatives: tuple[ModelChoice, ...] = ()


class CatalogChanged(BaseEvent, tag="catalog"):
    """The commands, keys and resources that the user's set-up adds."""

    catalog: Catalog


class SubagentRows(BaseEvent, tag="subagent_rows"):
    """Published each second while any subagent runs."""

    rows: tuple[SubagentRow, ...]


class OutsideText(Data):
    source: str
    text: str


class External(BaseEvent, tag="external"):
    """Something came from outside the conversation: `tiller send`, a job's end, a subagent's."""

    event: OutsideText


class AutoTurnCapReached(BaseEvent, tag="auto_turn_cap_reached"):
    """An outside event was appended, and starts no turn until the user writes."""

    cap: int


class ExtensionNotification(BaseEvent, tag="extension_notification"):
    """A plugin's extension has something to say."""

    extension_id: str
    method: str
    params: Any = None


class BufferWanted(BaseEvent, tag="buffer_wanted"):
    """A call is about to read this file or, with `save`, to change it on disk."""

    path: str
    save: bool = False


class AttachRefused(BaseEvent, tag="attach_refused"):
    """The sender is not attached."""

    message: str


class ClientJoined(BaseEvent, tag="client_joined"):
    """Another client is attached."""

    client: int
    kind: str


class ClientLeft(BaseEvent, tag="client_left"):
    """That client hears nothing after this."""

    client: int


class InputOwnerChanged(BaseEvent, tag="input_owner_changed"):
    """Only `to` may send the commands that need the input owner."""

    from_: int | None = field(name="from")
    to: int | None
    reason: Literal["attach", "takeover", "owner_detached", "reload"]


class LifecycleChanged(BaseEvent, tag="lifecycle"):
    """A parked session holds no memory or processes, and wakes when it is needed."""

    lifecycle: Lifecycle


class Reloading(BaseEvent, tag="reloading"):
    """The host is about to restart. Connect again after the delay."""

    generation: int
    retry_after_ms: int


class ProtocolError(BaseEvent, tag="protocol_error"):
    """A line was no valid command. The session lives."""

    message: str


class ModelAndEffort(Data):
    """None keeps what the session has."""

    model: str | None = None
    effort: str | None = None


class DriverArmed(BaseEvent, tag="driver_armed"):
    """A plugin proposes turns from now on."""

    plugin_id: str
    run_id: str
    models: tuple[ModelAndEffort, ...]
    selection: ModelAndEffort
    deadline_ms: int | None
    notice: str


class DriverTurnOutcome(BaseEvent, tag="driver_turn_outcome"):
    """How a driven turn ended, as the plugin is told."""

    outcome: Literal["success", "provider_error", "selection_rejected", "blocked"]
    selection: ModelAndEffort
    feedback: str | None = None


class DriverRevoked(BaseEvent, tag="driver_revoked"):
    """The driver proposes no more turns."""

    reason: str
    undelivered_steering: tuple[str, ...] = ()


class LoopRunning(BaseEvent, tag="loop_running"):
    """A loop has started or goes on. A panel needs no loop event: it has `Conversation.loop`."""

    objective: str
    loop: LoopView


class IterationRunning(BaseEvent, tag="iteration_running"):
    """An iteration has started or goes on."""

    row: IterationRow


class IterationOver(BaseEvent, tag="iteration_over"):
    """An iteration has ended, or the loop has stopped in it. `error` is why it failed."""

    row: IterationRow
    error: str | None = None


class SignalPublished(BaseEvent, tag="signal_published"):
    """A hat, or Tiller, has published an event of the loop."""

    signal: Signal


class LoopOver(BaseEvent, tag="loop_over"):
    """The loop has stopped. `loop.outcome` says why."""

    loop: LoopView


class CostCapReached(BaseEvent, tag="cost_cap_reached"):
    """No further request is made."""

    scope: str
    cost: float
    cap: float


class Ended(BaseEvent, tag="ended"):
    """The last event."""

    reason: EndReason


Event = (
    Attached
    | Lagged
    | TurnStarted
    | Stream
    | Steered
    | Dequeued
    | Aborted
    | Idle
    | ConversationChanged
    | TranscriptReplaced
    | Cleared
    | Resumed
    | SettingChanged
    | QueryResult
    | PromptRaised
    | PromptResolved
    | CompactionStarted
    | CompactionApplied
    | CompactionFailed
    | CompactionCancelled
    | CallDenied
    | CommandDone
    | Refusal
    | SystemNotice
    | LoaderProgress
    | ModelUnavailable
    | CatalogChanged
    | SubagentRows
    | External
    | AutoTurnCapReached
    | ExtensionNotification
    | BufferWanted
    | AttachRefused
    | ClientJoined
    | ClientLeft
    | InputOwnerChanged
    | LifecycleChanged
    | Reloading
    | ProtocolError
    | DriverArmed
    | DriverTurnOutcome
    | DriverRevoked
    | LoopRunning
    | IterationRunning
    | IterationOver
    | SignalPublished
    | LoopOver
    | CostCapReached
    | Ended
)


class Envelope(Data):
    session_id: str
    seq: int
    ts: int  # Unix milliseconds
    event: Event
