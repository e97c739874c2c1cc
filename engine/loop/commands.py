"""The commands that start a loop, or act on one."""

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
from engine.session import views
from engine.session.history import context
from engine.session.parts.models import with_server
from engine.session.session import LoopCommand, Loops, Session
from engine.session.step import Elsewhere, Refused, in_thread
from engine.session.turn import starting


async def _obey(session: Session, command: LoopCommand) -> None:
    match command:
        case c.StartLoop(options):
            await _start(session, options)
        case c.ContinueLoop(options):
            await _continue(session, options)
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
    await Elsewhere(session.setup.reread)
    cwd, config, trust = session.project.cwd, session.project.config.loop, session.launch.trust
    spec, notices = await in_thread(lambda: make_spec(cwd, options, config, trusted=trust))
    _require_free(session)
    _make_ready(session, spec)
    session.record(e.ItemAdded(UserItem(spec.objective)))
    if session.state.todos:
        session.record(e.TodosSet(()))
    session.record(e.LoopStarted(spec))
    session.draft.save("")
    loop = _drive(session)
    for notice in notices:
        session.notice(notice, "warning")
    session.emit(ev.SignalPublished(loop.pending[0]))


async def _continue(session: Session, options: LoopOptions) -> None:
    if session.running.loop and options == LoopOptions():
        return  # as when `tiller run --continue` finds it running in the host
    await Elsewhere(session.setup.reread)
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
    session.running.require_free("start a loop")
    subagents = session.running.subagents
    if subagents and any(row.status == "running" for row in subagents.rows()):
        raise Refused("Subagents are running. Wait for them, or cancel them first.")


def _make_ready(session: Session, spec: LoopSpec) -> None:
    """A missing model is refused now, and not in the middle of the night."""
    for _, backend in (backend_for(spec, hat) for hat in spec.hats):
        if backend.model and backend.model != session.state.settings.model:
            choice = with_server(backend.model, None, session.state.settings)
            if download := session.models.get(choice).pending_download():
                raise Refused(f"{backend.model} needs a download: {download}. Chat with it first.")
        elif not backend.command:
            session.models.require()
    session.running.revoke_driver("replaced")
    starting.make_ready(session)


def _drive(session: Session) -> LoopState:
    loop = session.state.loop
    assert loop
    LoopDriver(session, loop)
    session.emit(ev.LoopRunning(loop.spec.objective, views.loop_view(session, loop)))
    return loop
