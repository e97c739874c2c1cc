"""From a command to its handler. A command without one fails type checking."""

from typing import assert_never

from engine.protocol import commands as c
from engine.session.console import extras, queries, settings
from engine.session.history import compaction, rewind
from engine.session.lifecycle import attaching, switching
from engine.session.lifecycle.parking import Parked, park
from engine.session.session import Session
from engine.session.step import Elsewhere
from engine.session.turn import (
    approvals,
    cancelling,
    messages,
    outside,
    queue,
    starting,
    user_shell,
)


async def decide(session: Session, command: c.Command, client: int) -> Session | Parked | None:
    """Returns the session to go on with, if that is another. A handler awaits only `Elsewhere`."""
    if session.running.driver and session.running.driver.takes(command):
        return None
    match command:
        case (
            c.Submit() | c.Steer() | c.FollowUp() | c.Prompt() | c.SubmitPrepared() | c.EditQueued()
        ):
            await messages.send(session, command)
        case c.Interject():
            messages.interject(session, command)
        case c.SteerNow():
            queue.hurry_steers(session)
        case c.SetDraft():
            messages.set_draft(session, command)
        case c.DropQueued():
            queue.drop_queued(session, command)
        case c.Cancel():
            cancelling.cancel(session)
        case c.Continue():
            starting.continue_turn(session)
        case c.Answer():
            await approvals.answer(session, command)
        case c.RunShell():
            user_shell.run_shell(session, command)
        case c.Set():
            await settings.set_setting(session, command)
        case c.SetMode():
            settings.set_mode(session, command)
        case c.SetTodos():
            settings.set_todos(session, command)
        case c.Rename():
            settings.rename(session, command)
        case c.Compact():
            compaction.compact(session, command)
        case c.Rewind() | c.UndoRewind() | c.Retry():
            await _go_back(session, command)
        case c.SetComment() | c.SendComments() | c.MarkSeen() | c.Revert() | c.UndoRevert():
            from engine.session.console.review.table import obey

            await obey(session, command)
        case c.Query():
            session.reply(client, command.id, queries.answer(session, command.query))
        case c.EngineCommand():
            from engine.session.console.table import run_engine_command

            await run_engine_command(session, command, client)
        case c.Resync():
            attaching.resync(session, command, client)
        case c.Attach():
            attaching.attach(session, command, client)
        case c.Detach():
            attaching.detach(session, command.client or client)
        case c.PluginCommand():
            session.reply(client, command.id, extras.plugin_work(session, command))
        case c.DriverStart():
            await Elsewhere(session.setup.at_hand)
            session.features.start_driver(session, command)
        case c.StartLoop() | c.ContinueLoop() | c.ChooseHat() | c.RollBackIteration():
            await session.features.loops().obey(session, command)
        case c.SendToBackground():
            user_shell.send_to_background(session)
        case c.OutsideEvent():
            outside.deliver(session, command.source, command.text)
        case c.BufferText():
            session.buffers.take(command)
        case c.HostEvent():
            outside.republish(session, command)
        case c.Checkpoint():
            await switching.checkpoint(session, command, client)
        case c.KeepWarm():
            switching.keep_warm(session, command)
        case c.HandOver():
            switching.hand_over(session)
        case c.Park():
            return await park(session)
        case c.Save():
            session.log.materialise()
        case c.NewSession():
            return await switching.new_session(session)
        case c.Resume():
            return await switching.resume(session, command, client)
        case c.Fork():
            return await switching.fork(session, command)
        case c.End():
            await switching.end(session, command)
        case _:
            assert_never(command)
    return None


async def _go_back(session: Session, command: c.Rewind | c.UndoRewind | c.Retry) -> None:
    if isinstance(command, c.Rewind):
        await rewind.rewind(session, command)
    elif isinstance(command, c.UndoRewind):
        await rewind.undo_rewind(session)
    else:
        await rewind.retry(session, lambda p: starting.begin_turn(session, "user", [p], p.text))
