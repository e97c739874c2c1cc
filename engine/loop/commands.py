"""The commands that start a loop, or act on one."""

import asyncio
from typing import assert_never

from engine.log.loop_state import LoopState
from engine.loop import history
from engine.loop.driver import LoopDriver
from engine.loop.routing import backend_for, hat_called
from engine.loop.spec import make_spec, revised
from engine.loop.stopping import record_crash
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol.items import UserItem
from engine.protocol.loop import LoopOptions, LoopSpec
from engine.session import context, interruptions, models, setup, starting, views
from engine.session.drafts import save_draft
from engine.session.loops import LoopCommand, Loops
from engine.session.session import Refused, Session


async def _obey(session: Session, command: LoopCommand) -> None:
    match command:
        case c.StartLoop(options):
            await _start(session, options)
        case c.ContinueLoop(options):
            _continue(session, options)
        case c.ChooseHat(name):
            _choose_hat(session, name)
        case c.RollBackIteration():
            await history.roll_back(session, command)
        case _:
            assert_never(command)


def _recover(session: Session, loop: LoopState) -> None:
    if session.launch.carry_on:
        session.record(e.LoopContinued(loop.spec))
        LoopDriver(session, loop, carry_on=True)
    else:
        record_crash(session, loop)


LOOPS = Loops(_obey, _recover, history.reports, history.changes)


async def _start(session: Session, options: LoopOptions) -> None:
    _require_free(session)
    workspace = session.workspace
    spec, notices = await asyncio.to_thread(
        make_spec, workspace.cwd, options, workspace.config.loop, trusted=session.launch.trust
    )
    _make_ready(session, spec)
    session.record(e.ItemAdded(UserItem(spec.objective)))
    if session.state.todos:
        session.record(e.TodosSet(()))
    session.record(e.LoopStarted(spec))
    save_draft(session, "")
    loop = _drive(session)
    for notice in notices:
        session.notice(notice, "warning")
    session.emit(ev.SignalPublished(loop.pending[0]))


def _continue(session: Session, options: LoopOptions) -> None:
    if session.loop and options == LoopOptions():
        return  # as when `tiller run --continue` finds it running in the host
    _require_free(session)
    spec = revised(_unfinished(session).spec, options)
    _make_ready(session, spec)
    session.record(context.reminder("The user has set the loop going again."))
    session.record(e.LoopContinued(spec))
    _drive(session)


def _choose_hat(session: Session, name: str) -> None:
    spec = _unfinished(session).spec
    if not (hat := hat_called(spec, name)):
        known = ", ".join(each.id for each in spec.hats)
        raise Refused(f"There is no hat {name[:60]!r}. The hats are: {known}.")
    session.record(e.HatChosen(hat.id))


def _unfinished(session: Session) -> LoopState:
    if not (loop := session.state.loop):
        raise Refused("This session has no loop. Start one, or pick its session with --resume.")
    if loop.outcome and loop.outcome.reason == "completed":
        raise Refused("This session's loop is complete. Start a new one.")
    return loop


def _require_free(session: Session) -> None:
    session.require_idle("start a loop")
    if session.subagents and session.subagents.running:
        raise Refused("Subagents are running. Wait for them, or cancel them first.")
    setup.refresh(session)


def _make_ready(session: Session, spec: LoopSpec) -> None:
    """A missing model is refused now, and not in the middle of the night."""
    for _, backend in (backend_for(spec, hat) for hat in spec.hats):
        if backend.model and backend.model != session.state.settings.model:
            choice = models.with_server(backend.model, None, session.state.settings)
            if download := models.get_model(session, choice).pending_download():
                raise Refused(f"{backend.model} needs a download: {download}. Chat with it first.")
        elif not backend.command:
            models.require_model(session)
    interruptions.revoke_driver(session, "replaced")
    starting.make_ready(session)


def _drive(session: Session) -> LoopState:
    loop = session.state.loop
    assert loop
    LoopDriver(session, loop)
    session.emit(ev.LoopRunning(loop.spec.objective, views.loop_view(session, loop)))
    return loop
