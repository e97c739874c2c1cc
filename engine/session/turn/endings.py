"""Replies that end short of an answer. None of them passes for one."""

from engine.errors import TillerError
from engine.protocol.events import TranscriptReplaced
from engine.protocol.stream import Notice
from engine.providers.model import Reply
from engine.session.history import context
from engine.session.parts.running import Turn
from engine.session.session import Session
from engine.session.turn import interruptions

MAX_CONTINUATIONS = 2
_GO_ON = "Your reply was cut off at the output limit. Go on from exactly where it stopped."
_THINK_LESS = "You reached the output limit before you said anything. Think less, and answer."
_EMPTY = "Your reply was empty. Go on with the task, or say briefly where it stands."


def is_void(reply: Reply) -> bool:
    """Whether it must stay out of the history, where its calls would be run."""
    return reply.stop == "refusal" or (reply.stop == "unknown" and bool(reply.item.calls))


def follow_up(session: Session, turn: Turn, reply: Reply) -> None:
    if is_void(reply):
        session.emit(TranscriptReplaced(session.page()))
    before, turn.cut = turn.cut, []
    nudged, turn.nudged = turn.nudged, False
    turn.has_called = turn.has_called or bool(reply.item.calls)
    turn.lead_in = "".join(before)
    if reply.stop == "refusal":
        why = f": {reply.why.rstrip('.')}" if reply.why else ""
        _fail(session, f"The model declined to go on{why}. Use /rewind and reword it, or /model.")
    elif reply.stop == "unknown":
        _fail(session, reply.why)
    elif reply.stop == "length":
        session.stream(Notice("The reply was cut off at the model's output limit."))
        if not reply.item.calls:  # or else the call's result says so
            _continue(session, turn, [*before, reply.item.text])
    elif reply.stop == "end" and not reply.item.calls and not reply.item.text.strip():
        if not nudged:  # The same request would get the same reply.
            turn.nudged, turn.cut = True, before
            session.record(context.reminder(_EMPTY))
        elif turn.has_called or turn.lead_in or turn.extensions:
            session.stream(Notice("The model ended its turn without a last word."))
        else:
            _fail(session, "The model's reply was empty, twice. Try again, or use /model.")


def _continue(session: Session, turn: Turn, pieces: list[str]) -> None:
    if len(pieces) <= MAX_CONTINUATIONS:
        turn.cut = pieces
        session.record(context.reminder(_GO_ON if pieces[-1].strip() else _THINK_LESS))
    else:
        _fail(
            session,
            f"The reply was cut off at the output limit {len(pieces)} times in a row. Ask for "
            "less at once, lower /thinking, or raise the model's max_output_tokens in config.toml.",
        )


def _fail(session: Session, message: str) -> None:
    interruptions.fail_turn(session, TillerError(message))
