"""What stops a turn that nobody else will stop."""

from itertools import takewhile

from engine.protocol.items import AssistantItem, ToolResultsItem, UserItem
from engine.session.history import context
from engine.session.parts.budget import LimitReached
from engine.session.parts.running import Turn
from engine.session.session import Session

NUDGE_AFTER = 3  # identical failing calls in a row
STOP_AFTER = 5
CIRCLING_AFTER = 4  # rounds in a row that brought nothing new
CIRCLING_STOP = 200


def exceeded(session: Session, turn: Turn) -> LimitReached | None:
    """Checked before every request."""
    budget = session.budget
    if turn.halted:
        return LimitReached("a hook", f"A hook ended the turn: {turn.halted}")
    if _repeats(session) >= STOP_AFTER:
        message = f"Stopped: the model made the same failing call {STOP_AFTER} times in a row."
        return budget.out_of_requests(turn.requests) or LimitReached("no progress", message)
    if turn.rounds.stale >= CIRCLING_STOP:
        message = f"Stopped: the model went in circles for {CIRCLING_STOP} steps."
        return LimitReached("no progress", message)
    reached = budget.out_of_requests(turn.requests) or budget.exhausted()
    if not reached and budget.unpriced and budget.limits.max_cost is not None:
        session.jobs.warn_once("This model's price is unknown, so the cost limit cannot stop it.")
    return reached


def nudge_if_stuck(session: Session, turn: Turn) -> None:
    history = session.state.history
    match history.items[-2:]:
        case [AssistantItem() as reply, ToolResultsItem() as results]:
            stale = turn.rounds.add(history.epoch, history.origins[-1].id, reply, results)
        case _:
            return
    if _repeats(session) == NUDGE_AFTER:
        text = (
            f"That call has failed {NUDGE_AFTER} times in a row. Try another way, or say why not."
        )
    elif stale >= CIRCLING_AFTER and stale.bit_count() == 1:  # ever more rarely, as it may be right
        text = (
            f"You are going in circles: your last {stale} steps repeated earlier calls and got the "
            "same results. Use what you have, try another way, or say what is in the way."
        )
    else:
        return
    session.record(context.reminder(text, "doom_loop_nudge"))


def _repeats(session: Session) -> int:
    """How many of the latest rounds made the same calls and met the same errors."""
    rounds: list[list[object]] = []
    for item in reversed(session.state.history.items[-4 * STOP_AFTER :]):
        if isinstance(item, ToolResultsItem) and all(each.is_error for each in item.results):
            rounds.append([each.content for each in item.results])
        elif isinstance(item, AssistantItem) and item.calls and rounds:
            rounds[-1] += [(call.name, call.input) for call in item.calls]
        elif not (isinstance(item, UserItem) and item.is_reminder):
            break
    return sum(1 for _ in takewhile(lambda each: each == rounds[0], rounds))
