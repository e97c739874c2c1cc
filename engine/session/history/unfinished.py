"""Making the history whole after a turn that was cut short, so that the next request is valid."""

from itertools import takewhile

from engine.protocol import entries as e
from engine.protocol.items import (
    AssistantItem,
    Item,
    ToolResult,
    ToolResultsItem,
    ToolUseBlock,
    UserItem,
)
from engine.session.history.context import reminder
from engine.session.session import Session

# 0.1.0 logged this when a session moved.
_JOBS_LEFT_BEHIND = UserItem.from_outside(
    "Tiller", "The session moved. Its shells and jobs were stopped, unless kept.", "system_reminder"
)


def is_marker(item: Item | None) -> bool:
    return isinstance(item, UserItem) and item.reason == "interrupted"


def _is_aside(item: Item) -> bool:
    """Something the model should know, which asks nothing of it."""
    if not isinstance(item, UserItem) or item.typed:
        return False
    told = item == _JOBS_LEFT_BEHIND or item.reason == "restored" or bool(item.told)
    return told or item.synthetic in ("shell", "compaction_summary")


def ends_interrupted(session: Session) -> bool:
    """Whether a marker would be the last that the model hears of the user's wishes."""
    items = reversed(session.state.history.items)
    return any(map(is_marker, takewhile(lambda i: isinstance(i, UserItem) and not i.typed, items)))


def awaits_reply(session: Session) -> bool:
    """Whether the history ends in something that the model has yet to answer."""
    for item in reversed(session.state.history.items):
        if not _is_aside(item):
            return isinstance(item, UserItem | ToolResultsItem)
    return False


def close_prompt(session: Session, prompt_id: str) -> None:
    asks = isinstance(session.state.prompts[prompt_id].payload, e.AskRaised)
    session.record(e.AskResolved(prompt_id, False) if asks else e.QuestionResolved(prompt_id, ""))


def close_prompts(session: Session) -> None:
    for prompt_id in list(session.state.prompts):
        close_prompt(session, prompt_id)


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
    if output := session.streamed.live.outputs.get(call.id):
        text += f"\nIts output so far:\n{output}"
    return ToolResult(call.id, text, is_error=True, outcome=outcome)


def keep_unfinished(session: Session, *, crashed: bool) -> None:
    """Log the partial reply, close every prompt, and give each open call its one result."""
    close_prompts(session)
    if calls := session.state.history.open_calls:
        done = session.state.finished
        results = (done.get(c.id) or unfinished_result(session, c, crashed=crashed) for c in calls)
        session.record(e.ItemAdded(ToolResultsItem(tuple(results))))
    elif blocks := session.streamed.live.blocks():
        session.record(e.ItemAdded(AssistantItem(blocks)))
    session.streamed.clear()


def mark(session: Session, cause: str | None, reason: str, *, error: bool = False) -> None:
    if not is_marker(session.state.history.last):
        text = f"[Request interrupted: {cause}]" if cause else "[Request interrupted by user]"
        session.record(reminder(text, reason="interrupted"))
    session.record(e.Cancelled(reason, error))
