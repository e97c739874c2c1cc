"""A session that nobody needs gives up its memory and processes, and wakes from its log."""

import time
from functools import partial

import msgspec
from msgspec import Struct, field

from engine.log.store import SessionLog, open_log
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import queries as q
from engine.protocol.views import Status, View
from engine.session import views
from engine.session.launch import Launch
from engine.session.lifecycle import loading, switching
from engine.session.session import Features, Session
from engine.session.step import Step, in_thread

END_EMPTY_AFTER = 5.0
PARK_AFTER = 60.0
EVICT_AFTER = 3600.0
EVICT_UNSEEN_AFTER = 4 * 86400.0  # The inbox keeps an ask, or a result, over a long weekend.

_IGNORED = (c.Cancel, c.Answer, c.Save, c.Resync, c.Park, c.HostEvent, c.BufferText)


class Parked(Struct):
    step: Step
    features: Features
    launch: Launch
    log: SessionLog  # holds the lock, and no state
    status: Status
    view: View
    since: float = field(default_factory=time.time)


def may_park(session: Session) -> bool:
    state, running, audience = session.state, session.running, session.step.audience
    only_asks = running.now == ["turn"] and state.prompts and running.between_steps
    if state.repeats and not session.budget.exhausted():
        return False
    # Nobody chose to keep the jobs of a terminal that hung up: they last only for its work.
    jobs = session.project.tools.jobs.running and not session.budget.limits.lifted_by_attaching
    held = audience.attached or audience.warm or state.queue or jobs
    saved = session.log.on_disk and state.history.items
    return bool(saved and (only_asks or not running.now) and not (held or running.leaving))


def next_timer(session: Session | Parked) -> tuple[float, c.Command] | None:
    """What the host does if nothing changes for that long."""
    if isinstance(session, Parked):
        unseen = session.status.pending_prompts or session.status.unread
        stay = EVICT_UNSEEN_AFTER if unseen else EVICT_AFTER
        return session.since + stay - time.time(), c.End("evicted")
    if session.step.audience.attached:
        return None
    wanted = session.step.audience.warm or session.project.tools.jobs.needs_tiller
    if not (session.state.history.items or session.running.now or wanted):
        return END_EMPTY_AFTER, c.End("idle")
    return (PARK_AFTER, c.Park()) if may_park(session) else None


async def park(session: Session) -> Parked | None:
    if not may_park(session):
        return None
    session.emit(ev.LifecycleChanged("parking"))
    status = msgspec.structs.replace(views.status(session), lifecycle="parked", streaming=False)
    launch = switching.launch_again(session)
    parked = Parked(
        session.step, session.features, launch, session.log, status, views.view(session)
    )
    await switching.release(session, end_hook_time=None)
    await switching.put_away(session)
    session.log.forget()
    session.emit(ev.LifecycleChanged("parked"))
    return parked


async def decide_parked(parked: Parked, command: c.Command, sender: int) -> Session | Parked:
    """Deal with a command that needs no waking, or else return the woken session."""
    emit = parked.step.emit
    match command:
        case c.Query(query=q.StatusQuery() | q.ViewQuery() as query):
            value = parked.status if isinstance(query, q.StatusQuery) else parked.view
            emit(ev.QueryResult(command.id, msgspec.to_builtins(value), sender))
        case c.Checkpoint():
            emit(ev.QueryResult(c.CHECKPOINT_REPLY_ID, {"ok": True, "parked": True}, sender))
        case c.KeepWarm(on=False):
            emit(ev.SystemNotice("This session is not kept warm."))
        case c.Detach():
            if sender in parked.step.audience.known:
                emit(ev.ClientLeft(sender))
        case c.End() | c.HandOver():
            parked.log.close()
            emit(ev.Ended(command.reason if isinstance(command, c.End) else "handed_over"))
        case _ if not isinstance(command, _IGNORED):
            return await _wake(parked)
    return parked


async def _wake(parked: Parked) -> Session:
    parked.log.close()
    log = await in_thread(partial(open_log, parked.log.id))
    session = loading.make_session(parked.step, parked.launch, log, parked.features)
    loading.begin(session, None)
    session.emit(ev.LifecycleChanged("live"))
    return session
