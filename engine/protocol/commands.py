"""Commands: what clients send to a session."""

from typing import Any, Literal

from engine.protocol.base import Data
from engine.protocol.items import Attachment, Item, QueueKind, Todo
from engine.protocol.loop import LoopOptions
from engine.protocol.queries import SessionQuery
from engine.protocol.review import Comment
from engine.protocol.settings import Setting
from engine.protocol.views import AttachMode, ClientMeta, Progress

EndReason = Literal["client_quit", "host_shutdown", "evicted", "idle", "error", "handed_over"]


class ExtensionNotice(Data, tag_field="kind", tag="extension_notification"):
    extension_id: str
    method: str
    params: Any = None


class LoaderNotice(Data, tag_field="kind", tag="loader_progress"):
    event: Progress


class BaseCommand(Data, tag_field="cmd"):
    pass


class Plain(BaseCommand, kw_only=True):
    """It has no reply of its own. With an `id`, it gets `done` or `refused`."""

    id: int | None = None


class Redacted(BaseCommand):
    """Carries what the user wrote, which no trace or error may show."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(<redacted>)"


class Private(Plain, Redacted):
    pass


class Submit(Private, tag="submit"):
    """Start a turn, or steer the one that is running."""

    text: str
    attachments: tuple[Attachment, ...] = ()


class Steer(Private, tag="steer"):
    """Join the running turn at its next step, or start one."""

    text: str
    attachments: tuple[Attachment, ...] = ()


class SteerNow(Plain, tag="steer_now"):
    """Deliver the waiting steers ahead of the calls that have not begun, which are not run."""


class FollowUp(Private, tag="follow_up"):
    """Start a turn once the running one is over."""

    text: str
    attachments: tuple[Attachment, ...] = ()


class Prompt(Private, tag="prompt"):
    """A program's prompt: start a turn, or wait in the queue, where a cancel leaves it."""

    text: str
    synthetic: str | None = None
    attachments: tuple[Attachment, ...] = ()


class Interject(Private, tag="interject"):
    """A program's steer: join the running turn, or just append if there is none."""

    text: str
    message_id: str | None = None  # it waits in the queue under this id, even with no turn


class SubmitPrepared(Private, tag="submit_prepared"):
    """Append ready-made items, then start a turn."""

    messages: tuple[Item, ...]
    user_text: str | None = None
    attachments: tuple[Attachment, ...] = ()


class EditQueued(Redacted, tag="edit_queued"):
    """Change a waiting message's text, kind or place. Files that it no longer names are dropped."""

    id: str
    text: str | None = None
    kind: QueueKind | None = None
    position: int | None = None
    attachments: tuple[Attachment, ...] | None = None  # in place of those that the old text named
    held: bool = False  # it waits, until this client's next edit of it or until that client leaves


class DropQueued(BaseCommand, tag="drop_queued"):
    """Remove a waiting message."""

    id: str


class SetDraft(Private, tag="set_draft"):
    """Keep the unsent text, so that it survives a kill."""

    text: str


class Cancel(Plain, tag="cancel"):
    """Stop the turn, compaction, shell command or download."""


class Continue(Plain, tag="continue"):
    """Go on with an interrupted turn."""


class Retry(Plain, tag="retry"):
    """Answer the last prompt again. The old answer stays in the tree."""


class Answer(Private, tag="answer"):
    """Close a prompt. Null cancels it."""

    prompt_id: str
    value: str | None = None


class RunShell(Private, tag="run_shell"):
    """Run the user's own command. The model sees its output unless it is `private`."""

    command: str
    private: bool = False


class Set(BaseCommand, tag="set"):
    """Change a setting."""

    id: int
    setting: Setting


class SetMode(Plain, tag="set_mode"):
    """Change the permission mode, from the next check on."""

    mode: str


class SetTodos(Plain, tag="set_todos"):
    """Replace the todo list."""

    items: tuple[Todo, ...]
    told: bool = False  # the model has been given the list, so needs no reminder


class Rename(Plain, tag="rename"):
    """Name the session."""

    name: str


class Compact(Plain, tag="compact"):
    """Summarise the older history in the background."""

    instructions: str | None = None


class Rewind(Plain, tag="rewind"):
    """Go to just before a prompt on any branch or, with `after`, to the end of its turn."""

    entry_id: str
    after: bool = False
    conversation: bool = True
    files: bool = False
    summarise: bool = False  # keep a summary of the branch that is left
    overwrite: bool = False  # restore even the files that the user has edited


class UndoRewind(Plain, tag="undo_rewind"):
    """Put the conversation and files back as they were before the last `rewind`."""


class SetComment(Private, tag="set_comment"):
    """Keep a comment of the review, in place of the one with its id. Empty text drops it."""

    comment: Comment


class SendComments(Private, tag="send_comments"):
    """Send all comments as one message, after `text`. During a turn it is a steer."""

    text: str = ""


class MarkSeen(Plain, tag="mark_seen"):
    """Mark this version of a changed file as seen, or as not seen."""

    path: str
    version: str
    seen: bool = True


class Revert(Plain, tag="revert"):
    """Take back these hunks of a `comparison`, counted from 0, or the whole file."""

    scope: str
    path: str
    version: str
    hunks: tuple[int, ...] | None = None


class UndoRevert(Plain, tag="undo_revert"):
    """Bring back what the last `revert` took, if the file has not changed since."""


class Fork(Plain, tag="fork"):
    """Continue in a copy of this session, of its first `keep_items` items if given."""

    keep_items: int | None = None


class NewSession(Plain, tag="new_session"):
    """Save, then open an empty conversation."""


class Resume(Redacted, tag="resume"):
    """Save, then open the session with this name or id prefix, or a fork of it."""

    id: int
    query: str
    fork: bool = False


class Save(Plain, tag="save"):
    """Flush the log."""


class Query(BaseCommand, tag="query"):
    """Read something. The reply is a `query_result` with this id."""

    id: int
    query: SessionQuery


class EngineCommand(BaseCommand, tag="engine_command"):
    """Run a named command. The reply is a `query_result` holding a CommandResult."""

    id: int
    name: str
    arg: str = ""
    attachments: tuple[Attachment, ...] = ()  # for `btw`


class End(Plain, tag="end"):
    """Cancel, save and close the session."""

    reason: EndReason = "client_quit"
    grace: float = 5  # seconds that `session_end` hooks may take


class Resync(Plain, tag="resync"):
    """After `lagged`: the events after `since_seq` if they are still held, or else a snapshot."""

    client: int = 0
    since_seq: int = 0


class Attach(Plain, tag="attach"):
    """Join the session. `mirror` owns input if nobody does, and `takeover` seizes it."""

    client: ClientMeta
    mode: AttachMode = "mirror"


class Detach(Plain, tag="detach"):
    """Leave; the turn and its prompts go on. Only the host may name another client."""

    client: int = 0
    hung_up: bool = False  # work that this leaves unattended gets the `[host]` limits


class PluginCommand(BaseCommand, tag="plugin_command"):
    """Run a plugin's shell, tool or skill-prompt command. The reply is a `query_result`."""

    id: int
    plugin: str
    name: str
    arg: str = ""


class DriverStart(Plain, tag="driver_start"):
    """Run a plugin's interactive command, which may arm a driver."""

    plugin: str
    command: str
    arg: str = ""


class StartLoop(Private, tag="start_loop"):
    """Work on an objective in iterations until it is done."""

    options: LoopOptions = LoopOptions()


class ContinueLoop(Plain, tag="continue_loop"):
    """Go on with a loop that has stopped. Of `options`, the limits, check and backend count."""

    options: LoopOptions = LoopOptions()


class ChooseHat(Plain, tag="choose_hat"):
    """Force the hat of the loop's next iteration."""

    hat: str


class RollBackIteration(Plain, tag="roll_back_iteration"):
    """Put files back as they were before this iteration, which undoes the later ones too."""

    number: int
    overwrite: bool = False  # restore even the files that the user has edited


class SendToBackground(Plain, tag="send_to_background"):
    """Make the running shell command a job."""


class OutsideEvent(Private, tag="outside_event"):
    """Start a turn, within the auto-turn cap, or join the running one."""

    text: str
    source: str = "send"


class BufferText(Private, tag="buffer_text"):
    """The answer to `buffer_wanted`. Null means that the file on disk is up to date."""

    path: str
    text: str | None = None


class Checkpoint(Plain, tag="checkpoint"):
    """Cancel, save and close PTYs. The session lives. Only the host may give `reload`."""

    reason: Literal["reload", "host_request"] = "host_request"


class KeepWarm(Plain, tag="keep_warm"):
    """Pin the session against parking and eviction, or unpin it."""

    on: bool = True


class HandOver(Plain, tag="hand_over"):
    """End as `handed_over` at the next step boundary, cancelling nothing, for a host to go on."""


class Park(Plain, tag="park"):
    """Release memory and processes, if nothing needs them. Never on the wire."""


class HostEvent(Plain, tag="host_event"):
    """Publish this as an event. Never on the wire."""

    event: ExtensionNotice | LoaderNotice


WireCommand = (
    Submit
    | Steer
    | SteerNow
    | FollowUp
    | Prompt
    | Interject
    | SubmitPrepared
    | EditQueued
    | DropQueued
    | SetDraft
    | Cancel
    | Continue
    | Retry
    | Answer
    | RunShell
    | Set
    | SetMode
    | SetTodos
    | Rename
    | Compact
    | Rewind
    | UndoRewind
    | SetComment
    | SendComments
    | MarkSeen
    | Revert
    | UndoRevert
    | Fork
    | NewSession
    | Resume
    | Save
    | Query
    | EngineCommand
    | End
    | Resync
    | Attach
    | Detach
    | PluginCommand
    | DriverStart
    | StartLoop
    | ContinueLoop
    | ChooseHat
    | RollBackIteration
    | SendToBackground
    | OutsideEvent
    | BufferText
    | Checkpoint
    | KeepWarm
    | HandOver
)
Command = WireCommand | Park | HostEvent

CHECKPOINT_REPLY_ID = 2**63 + 2  # ids from 2**63 are reserved
