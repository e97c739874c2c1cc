"""Prompts that `/every` repeats. One starts a turn only while nothing else is going on."""

from msgspec.structs import replace

from engine.errors import TillerError
from engine.log.store import now_ms
from engine.protocol.entries import Noted, RepeatSet
from engine.protocol.items import Repeat, UserItem
from engine.session.session import Session
from engine.session.turn import starting
from engine.text import exact_duration, plural

MAX_RUNS, MAX_DAYS = 200, 7
MAX_AGE = MAX_DAYS * 86_400  # seconds
GRACE_MS = 15_000


def resume(session: Session) -> None:
    """For a stored session that has just been opened."""
    if not _may_run(session):
        return
    for repeat in list(session.state.repeats.values()):
        _end_if_old(session, repeat)
    give_way(session)
    if count := len(session.state.repeats):
        session.notice(f"This session repeats {plural(count, 'prompt')}. /every shows more.")


def give_way(session: Session) -> None:
    """The user has just come back, or stopped a turn, and may want the next word."""
    for repeat in list(session.state.repeats.values()) if _may_run(session) else ():
        earliest = now_ms() + min(GRACE_MS, repeat.seconds * 1000)
        if repeat.due_ms < earliest:
            session.record(RepeatSet(repeat.number, replace(repeat, due_ms=earliest)))


def start_due(session: Session) -> bool:
    """Between turns. True if one has begun; otherwise the alarm is set for the next."""
    state, running = session.state, session.running
    if not (state.repeats and _may_run(session)):
        return False
    if (last := state.repeats.get(running.take_repeat())) and last.due_ms <= now_ms():
        # It outlasted its interval. Without a pause the user could never get a word in.
        session.record(RepeatSet(last.number, _put_off(last)))
    if running.now or state.prompts or state.queue or session.dialogs.requests:
        return False
    for repeat in sorted(state.repeats.values(), key=lambda each: each.due_ms):
        if repeat.due_ms > now_ms():
            session.alarm.ring_by(repeat.due_ms)
            break
        if not _end_if_old(session, repeat):
            return _start(session, repeat)
    return False


def _may_run(session: Session) -> bool:
    return session.launch.interactive and not session.log.read_only


def _put_off(repeat: Repeat) -> Repeat:
    return replace(repeat, due_ms=now_ms() + repeat.seconds * 1000)


def _end_if_old(session: Session, repeat: Repeat) -> bool:
    if old := now_ms() - repeat.began_ms > MAX_AGE * 1000:
        session.record(RepeatSet(repeat.number))
        session.record(Noted(f"Repeat {repeat.number} has ended, after {MAX_DAYS} days", ""))
    return old


def _start(session: Session, repeat: Repeat) -> bool:
    try:
        session.models.require()
        if reached := session.budget.exhausted():
            raise reached
    except TillerError as error:
        session.jobs.warn_once(f"Repeat {repeat.number} has to wait. {error}")
        return False
    runs = repeat.runs + 1
    following = replace(_put_off(repeat), runs=runs) if runs < MAX_RUNS else None
    session.record(RepeatSet(repeat.number, following))
    which = f"run {runs} of {MAX_RUNS}" if following else f"the last of {MAX_RUNS} runs"
    title = f"Repeat {repeat.number}, every {exact_duration(repeat.seconds)}: {which}"
    session.record(Noted(title, ""))
    starting.begin_turn(session, "event_auto", [UserItem(repeat.text)], repeat.text)
    session.running.begin_repeat(repeat.number)
    return True
