"""Ending a turn before its time, so that the history is whole and the next request valid."""

from engine.errors import UsageError
from engine.faults import explain
from engine.protocol import entries as e
from engine.protocol.events import Aborted, CompactionCancelled, Idle
from engine.protocol.items import (
    AssistantItem,
    Item,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
    UserItem,
)
from engine.protocol.stream import Failed
from engine.providers.model import ModelNotReady
from engine.session import models, queue
from engine.session.context import reminder
from engine.session.session import Session

BY_USER = "[Request interrupted by user]"
RESTORED = "The user restored these files to an earlier state:"
JOBS_LEFT_BEHIND = UserItem.from_outside(
    "Tiller", "The session moved. Its shells and jobs were stopped, unless kept.", "system_reminder"
)
_MARKER_START = "[Request interrupted"


def is_marker(item: Item | None) -> bool:
    tagged = isinstance(item, UserItem) and item.synthetic == "system_reminder"
    return isinstance(item, UserItem) and tagged and item.text.startswith(_MARKER_START)


def _is_aside(item: Item) -> bool:
    """Something the model should know, which asks nothing of it."""
    if not isinstance(item, UserItem) or item.typed:
        return False
    told = item == JOBS_LEFT_BEHIND or item.text.startswith(RESTORED)
    return told or item.synthetic in ("shell", "compaction_summary")


def awaits_reply(session: Session) -> bool:
    """Whether the history ends in something that the model has yet to answer."""
    for item in reversed(session.state.history.items):
        if not _is_aside(item):
            return isinstance(item, UserItem | ToolResultsItem)
    return False


def close_prompts(session: Session) -> None:
    for prompt_id, entry in list(session.state.prompts.items()):
        asks = isinstance(entry.payload, e.AskRaised)
        session.record(
            e.AskResolved(prompt_id, False) if asks else e.QuestionResolved(prompt_id, "")
        )


def unfinished_result(session: Session, call: ToolUseBlock, *, crashed: bool) -> ToolResult:
    if call.id not in session.state.started:
        text, outcome = "Cancelled: this call was not run.", "cancelled"
    elif crashed:
        text = (
            "Tiller stopped while this ran, so its outcome is unknown. Check before repeating it."
        )
        outcome = "unknown"
    else:
        text, outcome = "Cancelled while it was running.", "cancelled"
    if output := session.live.outputs.get(call.id):
        text += f"\nIts output so far:\n{output}"
    return ToolResult(call.id, text, is_error=True, outcome=outcome)


def keep_unfinished(session: Session, *, crashed: bool) -> None:
    """Log the partial reply, close every prompt, and give each open call its one result."""
    close_prompts(session)
    if calls := session.state.history.open_calls:
        done = session.state.finished
        results = (done.get(c.id) or unfinished_result(session, c, crashed=crashed) for c in calls)
        session.record(e.ItemAdded(ToolResultsItem(tuple(results))))
    elif blocks := session.live.blocks():
        session.record(e.ItemAdded(AssistantItem(blocks)))
    session.clear_live()


def mark(session: Session, cause: str | None, reason: str, *, error: bool = False) -> None:
    if not is_marker(session.state.history.last):
        session.record(reminder(f"{_MARKER_START}: {cause}]" if cause else BY_USER))
    session.record(e.Cancelled(reason, error))


def stop_turn(session: Session) -> None:
    """Touches nothing on disk."""
    if session.turn:
        session.turn.jobs.close()
    stop_compaction(session)
    session.turn, session.winding_down = None, True
    session.todos_seen = session.state.todos


def stop_compaction(session: Session) -> None:
    if session.compaction:
        session.compaction.close()
        session.compaction, session.winding_down = None, True
        session.emit(CompactionCancelled())


def cancel_turn(session: Session, cause: str | None = None) -> None:
    """`cause` is for anything other than the user's own wish."""
    stop_turn(session)
    keep_unfinished(session, crashed=False)
    mark(session, cause, f"Interrupted: {cause}" if cause else "Interrupted by user")
    queue.return_undelivered(session)
    session.emit(Aborted(context_saved=True))


def revoke_driver(session: Session, reason: str) -> None:
    if driver := session.driver:
        session.driver, session.winding_down = None, session.winding_down or not session.busy
        driver.revoke(reason)


def fail_turn(session: Session, error: Exception, *, cause: str | None = None) -> None:
    """`cause` names the limit that stops it, if that is what does."""
    message = explain(error)
    stop_turn(session)
    keep_unfinished(session, crashed=False)
    if cause in ("cost cap", "time limit"):
        revoke_driver(session, cause)
    if cause or isinstance(session.state.history.last, AssistantItem):
        mark(session, cause or "error", message, error=True)
    else:
        session.record(e.Cancelled(message, error=True))
    queue.return_undelivered(session)
    session.last_outcome = Failed(message, bool(cause), isinstance(error, UsageError))
    session.stream(session.last_outcome)
    session.notify("done", message)
    if isinstance(error, ModelNotReady):
        models.offer_alternatives(session, error)


def abandon_turn(session: Session, error: Exception) -> None:
    """Stop without writing, as when the disk is full. The next turn logs what was unfinished."""
    message = explain(error)
    if session.turn:
        session.stream(Failed(message))
    revoke_driver(session, message)
    stop_turn(session)
    session.winding_down = False
    session.notice(message, "error")
    session.emit(Idle())
