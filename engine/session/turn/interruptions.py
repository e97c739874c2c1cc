"""Ending a turn before its time."""

from engine.errors import TillerError, UsageError
from engine.faults import explain
from engine.protocol import entries as e
from engine.protocol.events import Aborted, CompactionCancelled, TranscriptReplaced
from engine.protocol.items import AssistantItem, UserItem
from engine.protocol.stream import Failed
from engine.providers.model import ModelNotReady
from engine.session.history import unfinished
from engine.session.parts.budget import LimitReached
from engine.session.session import Session
from engine.session.step import Step
from engine.session.turn import queue, tally


def stop_summary(session: Session) -> None:
    if session.running.summary:
        session.running.end_summary()
        session.emit(CompactionCancelled())


def _stop_turn(session: Session, outcome: Failed | None = None) -> None:
    stop_summary(session)
    session.running.end_turn(session.state.todos, outcome)
    unfinished.keep_unfinished(session, crashed=False)
    tally.after_a_stop(session)


def cancel_turn(session: Session, cause: str | None = None) -> None:
    """`cause` is for anything other than the user's own wish."""
    _stop_turn(session)
    unfinished.mark(session, cause, f"Interrupted: {cause}" if cause else "Interrupted by user")
    queue.return_undelivered(session)
    session.emit(Aborted(context_saved=True))


def fail_turn(session: Session, error: Exception) -> None:
    message, limit = explain(error), error if isinstance(error, LimitReached) else None
    if limit and limit.event:
        session.emit(limit.event)
    _stop_turn(session, outcome := Failed(message, bool(limit), isinstance(error, UsageError)))
    if limit and limit.cause in ("cost cap", "time limit"):
        session.running.revoke_driver(limit.cause)
    if limit or isinstance(session.state.history.last, AssistantItem):
        unfinished.mark(session, limit.cause if limit else "error", message, error=True)
    else:
        session.record(e.Cancelled(message, error=True))
    queue.return_undelivered(session)
    session.stream(outcome)
    session.notify("done", message)
    if isinstance(error, ModelNotReady):
        session.models.offer_alternatives(error)


def withdraw(session: Session, index: int, why: str) -> None:
    """Take the messages from `index` on out of the history, and back to the prompt."""
    withdrawn = [i for i in session.state.history.items[index:] if isinstance(i, UserItem)]
    if typed := [item for item in withdrawn if item.typed]:
        session.draft.give_back(*typed)
    session.record(e.BranchMoved(index))
    session.emit(TranscriptReplaced(session.page()))
    fail_turn(session, TillerError(why))


def report_fault(session: Session, error: Exception) -> None:
    """One that no handler expected."""
    session.running.revoke_driver(explain(error))
    if session.running.turn:
        fail_turn(session, error)
    else:
        session.notice(explain(error), "error")


def report_loss(step: Step, error: TillerError, *, in_turn: bool) -> None:
    """Of a step that could not be saved."""
    if in_turn:
        step.stream(Failed(str(error)))
    step.notice(str(error), "error")
