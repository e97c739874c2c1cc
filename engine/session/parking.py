"""A session that nobody needs gives up its memory and processes, and wakes from its log."""

import asyncio
import time

import msgspec
from msgspec import Struct, field

from engine.log.store import SessionLog, open_log
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol.views import Status, View
from engine.session import lifecycle, loading, views
from engine.session.jobs import Desk
from engine.session.launch import Launch
from engine.session.session import Session

END_EMPTY_AFTER = 5.0
PARK_AFTER = 60.0
EVICT_AFTER = 3600.0

_IGNORED = (c.Cancel, c.Answer, c.Save, c.Resync, c.Park, c.HostEvent)


class Parked(Struct):
    desk: Desk
    launch: Launch
    log: SessionLog  # holds the lock, and no state
    status: Status
    view: View
    auto_turns: int = 0
    since: float = field(default_factory=time.time)
    waking: bool = False


def may_park(session: Session) -> bool:
    state, turn = session.state, session.turn
    only_asks = turn and state.prompts and not (turn.calls or turn.waiting)
    at_work = (turn and not only_asks) or session.compaction or session.user_command
    subagents = session.subagents and session.subagents.running
    held = session.desk.audience.attached or session.keep_warm or session.driver or state.queue
    saved = session.log.on_disk and state.history.items
    return bool(
        saved and not (at_work or subagents or held or session.workspace.tools.jobs.running)
    )


def sleeps(session: Session | Parked) -> bool:
    """Parked, with nothing under way."""
    desk = session.desk
    quiet = desk.mailbox.empty() and not desk.trace.path
    return isinstance(session, Parked) and not session.waking and quiet


def next_timer(session: Session | Parked) -> tuple[float, c.Command] | None:
    """What the host does if nothing changes for that long."""
    if isinstance(session, Parked):
        return session.since + EVICT_AFTER - time.time(), c.End("evicted")
    if session.desk.audience.attached:
        return None
    if not (session.state.history.items or session.busy or session.keep_warm or session.driver):
        return END_EMPTY_AFTER, c.End("idle")
    return (PARK_AFTER, c.Park()) if may_park(session) else None


async def park(session: Session) -> Parked | None:
    if not may_park(session):
        return None
    session.emit(ev.LifecycleChanged("parking"))
    status = msgspec.structs.replace(views.status(session), lifecycle="parked", streaming=False)
    launch = lifecycle.stored_settings_win(session)
    parked = Parked(
        session.desk, launch, session.log, status, views.view(session), session.auto_turns
    )
    await lifecycle.release(session, end_hook_time=None)
    await lifecycle.close_models(session)
    session.log.forget()
    session.emit(ev.LifecycleChanged("parked"))
    return parked


async def decide_parked(parked: Parked, command: c.Command, sender: int) -> Session | None:
    """Deal with a command that needs no waking, or else return the woken session."""
    emit = parked.desk.events.append
    match command:
        case c.Query(query=q.StatusQuery() | q.ViewQuery() as query):
            value = parked.status if isinstance(query, q.StatusQuery) else parked.view
            emit(ev.QueryResult(command.id, msgspec.to_builtins(value), sender))
        case c.Checkpoint():
            emit(ev.QueryResult(c.CHECKPOINT_REPLY_ID, {"ok": True, "parked": True}, sender))
        case c.KeepWarm(on=False):
            emit(ev.SystemNotice("This session is not kept warm."))
        case c.Detach():
            if sender in parked.desk.audience.known:
                emit(ev.ClientLeft(sender))
        case c.End() | c.HandOver():
            parked.log.close()
            emit(ev.Ended(command.reason if isinstance(command, c.End) else "handed_over"))
        case _ if not isinstance(command, _IGNORED):
            return await _wake(parked)
    return None


async def _wake(parked: Parked) -> Session:
    parked.log.close()
    parked.waking = True
    try:
        log = await asyncio.to_thread(open_log, parked.log.id)
    finally:
        parked.waking = False
    session = loading.make_session(parked.desk, parked.launch, log, {})
    session.auto_turns, session.start_source = parked.auto_turns, None
    session.emit(ev.LifecycleChanged("live"))
    return session
