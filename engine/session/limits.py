"""What stops a turn that nobody else will stop."""

import time
from itertools import takewhile

from engine.errors import TillerError
from engine.protocol.events import CostCapReached
from engine.protocol.items import AssistantItem, ToolResultsItem, UserItem
from engine.session import context
from engine.session.session import Session, Turn

NUDGE_AFTER = 3  # identical failing calls in a row
STOP_AFTER = 5


class LimitReached(TillerError):
    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def exceeded(session: Session, turn: Turn) -> LimitReached | None:
    """Checked before every request. A child is also bound by its parent's limits."""
    most, made = session.limits.max_requests, turn.requests
    if not session.parent or most is None:  # A loop's iteration has a count of its own.
        most = (session.parent or session).limits.max_requests
        made = session.workspace.budget.requests
    if most is not None and made >= most:
        return LimitReached("turn cap", f"Stopped at the limit of {most} model requests.")
    if _repeats(session) >= STOP_AFTER:
        message = f"Stopped: the model made the same failing call {STOP_AFTER} times in a row."
        return LimitReached("no progress", message)
    for owner in filter(None, (session, session.parent)):
        if reached := budget_spent(session, owner):
            return reached
        if owner.limits.max_cost is not None and turn.requests and session.state.cost is None:
            session.warn_once("This model's price is unknown, so the cost limit cannot stop it.")
    return None


def must_wait(session: Session, turn: Turn) -> bool:
    """Near a cost limit, requests go one at a time, so that only the last can overshoot."""
    owner = session.parent or session
    if owner.limits.max_cost is None:
        return False
    left = owner.limits.max_cost - _spent(owner)
    ahead = session.workspace.budget.ahead_of(session, context.tokens_used(session), left)
    if ahead:
        ahead.desk.wake_after_next_step(turn.jobs)
    return bool(ahead)


def _spent(owner: Session) -> float:
    unlogged = 0 if owner.parent else owner.workspace.budget.unlogged
    return (owner.state.cost or 0) + unlogged - owner.cost_before_limits


def budget_spent(session: Session, owner: Session) -> LimitReached | None:
    limits, spent = owner.limits, _spent(owner)
    if limits.deadline is not None and time.time() >= limits.deadline:
        return LimitReached("time limit", f"Stopped at the time limit for {limits.scope}.")
    if limits.max_cost is not None and spent >= limits.max_cost:
        session.emit(CostCapReached(limits.scope, spent, limits.max_cost))
        message = f"Stopped at the cost limit of ${limits.max_cost:g} for {limits.scope}."
        if limits.lasting and not limits.lifted_by_attaching:
            message += " To go on, continue the session with a new --max-cost."
        return LimitReached("cost cap", message)
    return None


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
