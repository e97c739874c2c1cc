"""The ways in which a turn begins."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from engine.protocol.entries import ItemAdded
from engine.protocol.events import Trigger, TurnStarted
from engine.protocol.items import Item, QueuedMessage, UserItem
from engine.providers.model import Model
from engine.session.history import telling, unfinished
from engine.session.parts.running import Turn
from engine.session.session import Session
from engine.session.step import JobGroup, Refused
from engine.session.turn import interruptions, queue


def open_turn(
    session: Session,
    model: Model | None = None,
    level: str | None = None,
    *,
    continues: bool = False,
) -> None:
    """With the session's own model and reasoning level, unless others are given."""
    jobs = JobGroup(session.step, partial(interruptions.fail_turn, session))
    settings = replace(session.settings, reasoning_level=level) if level else session.settings
    session.running.begin_turn(Turn(jobs, model or session.models.current, settings, continues))
    session.streamed.restart()


def make_ready(session: Session) -> None:
    """Whatever must be in the history ahead of a new message."""
    unfinished.keep_unfinished(session, crashed=True)
    telling.open_history(session)


def _renew_requests(session: Session, cause: Item | QueuedMessage | None) -> None:
    """A subagent's report only carries on the work of the turn that started it."""
    reports = isinstance(cause, UserItem | QueuedMessage) and cause.synthetic == "subagent_result"
    if not (session.parent or reports):
        session.budget.renew_requests()


def begin_turn(
    session: Session,
    trigger: Trigger,
    items: Sequence[Item] = (),
    user_text: str | None = None,
    *,
    model: Model | None = None,
    level: str | None = None,
    continues: bool = False,
) -> None:
    session.models.require()
    make_ready(session)
    _renew_requests(session, items[0] if items else None)
    queue.deliver_steers(session)  # left over from before a restart, and older than `items`
    baseline, first_event = len(session.state.history.items), len(session.step.events)
    for item in items:
        session.record(ItemAdded(item))
    session.step.events.insert(first_event, TurnStarted(baseline, trigger, user_text))
    open_turn(session, model, level, continues=continues)


def begin_queued(session: Session) -> None:
    message = queue.due(session)[0]
    session.models.require()
    make_ready(session)
    _renew_requests(session, message)
    session.emit(TurnStarted(len(session.state.history.items), "queued_auto", message.text))
    queue.deliver(session, message, as_steer=False)
    open_turn(session)


def continue_turn(session: Session) -> None:
    if session.running.busy:
        raise Refused("Tiller is at work already.", "nothing_to_continue")
    if session.state.history.open_calls or unfinished.awaits_reply(session):
        begin_turn(session, "user", continues=True)
    elif queue.due(session):
        begin_queued(session)
    else:
        raise Refused("There is no interrupted turn to continue.", "nothing_to_continue")
