"""What stops a turn that nobody else will stop."""

from itertools import takewhile

from engine.protocol.items import AssistantItem, ToolResultsItem, UserItem
from engine.session.history import context
from engine.session.parts.budget import LimitReached
from engine.session.parts.running import Turn
from engine.session.session import Session

NUDGE_AFTER = 3  # identical failing calls in a row
STOP_AFTER = 5


def exceeded(session: Session, turn: Turn) -> LimitReached | None:
    """Checked before every request."""
    budget = session.budget
    if _repeats(session) >= STOP_AFTER:
        message = f"Stopped: the model made the same failing call {STOP_AFTER} times in a row."
        return budget.out_of_requests(turn.requests) or LimitReached("no progress", message)
    reached = budget.out_of_requests(turn.requests) or budget.exhausted()
    if not reached and budget.unpriced and budget.limits.max_cost is not None:
        session.jobs.warn_once("This model's price is unknown, so the cost limit cannot stop it.")
    return reached


def nudge_if_stuck(session: Session) -> None:
    if isinstance(session.state.history.last, ToolResultsItem) and _repeats(session) == NUDGE_AFTER:
        text = (
            f"That call has failed {NUDGE_AFTER} times in a row. Try another way, or say why not."
        )
        session.record(context.reminder(text, "doom_loop_nudge"))


def _repeats(session: Session) -> int:
    """How many of the latest rounds made the same calls and met the same errors."""
    rounds: list[list[object]] = []
    for item in reversed(session.state.history.items[-4 * STOP_AFTER :]):
        if isinstance(item, ToolResultsItem) and all(each.is_error for each in item.results):
            rounds.append([each.content for each in item.results])
        elif isinstance(item, AssistantItem) and item.calls and rounds:
            rounds[-1] += [(call.name, call.input) for call in item.calls]
        elif not (isinstance(item, UserItem) and item.synthetic == "doom_loop_nudge"):
            break
    return sum(1 for _ in takewhile(lambda each: each == rounds[0], rounds))
