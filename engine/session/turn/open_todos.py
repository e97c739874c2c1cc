"""Reminding a model that stops with its list unfinished, unless it has stopped for the user."""

import re

from engine.protocol.items import AssistantItem, ToolResultsItem
from engine.session.history import context
from engine.session.session import Session

_CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|https?://\S*\w", re.DOTALL)
# Taking a statement for a question costs only the reminder, so this errs on that side.
_ASKS = re.compile(
    r"[?\uff1f\u061f\u037e]|\b(?:please|let me know|tell me|confirm\w*|go[- ]ahead|say the word"
    r"|(?:wait\w* for|await\w*|need|with|on|pending) (?:you|your|approval|permission)"
    r"|(?:if|once|when|unless|until|whether) you|your call|up to you|reply|shall I|should I)\b",
    re.IGNORECASE,
)
_ADVICE = (
    "Your todo list has open items. Finish those that the user has asked for, or update the list. "
    "If one needs their answer or permission, you still do not have it: say so and stop."
)


def advice(session: Session, reply: AssistantItem) -> str | None:
    todos = session.state.todos
    left = [todo for todo in todos if todo.status != "completed"]
    # Only a list that changed since the last turn: an old one must not hijack a new request.
    fresh = todos is not session.running.todos_seen and session.mode != "plan"
    if not (left and fresh and session.launch.chases_todos) or _stopped_for_user(session, reply):
        return None
    return f"{_ADVICE}\n{context.todo_lines(left)}"


def _stopped_for_user(session: Session, reply: AssistantItem) -> bool:
    """It asks something, or has been refused or steered since its last reply."""
    for item in reversed(session.state.history.items[:-1]):
        if isinstance(item, AssistantItem):
            break
        refused = isinstance(item, ToolResultsItem) and any(each.outcome for each in item.results)
        if refused or getattr(item, "synthetic", None) == "steer":
            return True
    return bool(_ASKS.search(_CODE_OR_LINK.sub("", reply.text)))
