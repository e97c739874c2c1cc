"""The ways in which a turn begins."""

from collections.abc import Sequence
from functools import partial

from engine.protocol.entries import ItemAdded
from engine.protocol.events import Trigger, TurnStarted
from engine.protocol.items import Item, QueuedMessage, UserItem
from engine.session import context, interruptions, models, queue, setup
from engine.session.session import Refused, Session, Turn


class NothingToContinue(Refused):
    code = "nothing_to_continue"


def open_turn(session: Session) -> None:
    jobs = session.new_jobs(partial(interruptions.fail_turn, session))
    session.turn = Turn(jobs, session.model, session.state.settings)
    session.winding_down, session.tree = False, None
    session.reset_live()


def make_ready(session: Session) -> None:
    """Whatever must be in the history ahead of a new message."""
    setup.refresh(session)
    interruptions.keep_unfinished(session, crashed=True)
    context.fix_system_prompt(session)
    context.tell_mode(session)


def _renew_requests(session: Session, cause: Item | QueuedMessage | None) -> None:
    """A subagent's report only carries on the work of the turn that started it."""
    reports = isinstance(cause, UserItem | QueuedMessage) and cause.synthetic == "subagent_result"
    if not (session.parent or reports):
        session.workspace.budget.begin_turn()


def begin_turn(
    session: Session, trigger: Trigger, items: Sequence[Item] = (), user_text: str | None = None
) -> None:
    models.require_model(session)
    make_ready(session)
    _renew_requests(session, items[0] if items else None)
    queue.deliver_steers(session)  # left over from before a restart, and older than `items`
    baseline, first_event = len(session.state.history.items), len(session.desk.events)
    for item in items:
        session.record(ItemAdded(item))
    session.desk.events.insert(first_event, TurnStarted(baseline, trigger, user_text))
    open_turn(session)


def begin_queued(session: Session) -> None:
    waiting = session.state.queue
    message = next((each for each in waiting if each.kind == "steer"), waiting[0])
    models.require_model(session)
    make_ready(session)
    _renew_requests(session, message)
    session.emit(TurnStarted(len(session.state.history.items), "queued_auto", message.text))
    queue.deliver(session, message, as_steer=False)
    open_turn(session)


def continue_turn(session: Session) -> None:
    if session.busy:
        raise NothingToContinue("Tiller is at work already.")
    if session.state.history.open_calls or interruptions.awaits_reply(session):
        begin_turn(session, "user")
    elif session.state.queue:
        begin_queued(session)
    else:
        raise NothingToContinue("There is no interrupted turn to continue.")
