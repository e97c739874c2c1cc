"""From a command to its handler. A command without one fails type checking."""

from typing import assert_never

from engine.protocol import commands as c
from engine.protocol.queries import ExpandQuery
from engine.session import (
    approvals,
    attaching,
    cancelling,
    catalog,
    compaction,
    lifecycle,
    messages,
    outside,
    queries,
    queue,
    settings,
    setup,
    starting,
    user_shell,
)
from engine.session.loops import loops
from engine.session.parking import Parked, park
from engine.session.session import Session


async def decide(session: Session, command: c.Command, client: int) -> Session | Parked | None:
    """Returns the session to go on with, if that is another. Handlers wait only for the disk."""
    if session.driver and session.driver.takes(command):
        return None
    match command:
        case (
            c.Submit() | c.Steer() | c.FollowUp() | c.Prompt() | c.SubmitPrepared() | c.EditQueued()
        ):
            await messages.send(session, command, client)
        case c.Interject():
            messages.interject(session, command)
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
            settings.set_setting(session, command)
        case c.SetMode():
            settings.set_mode(session, command)
        case c.SetTodos():
            settings.set_todos(session, command)
        case c.Rename():
            settings.rename(session, command)
        case c.Compact():
            compaction.compact(session, command)
        case c.Rewind() | c.UndoRewind() | c.Retry():
            from engine.session import time_travel

            await time_travel.go(session, command)
        case c.Query():
            if isinstance(command.query, ExpandQuery):
                await setup.load_now(session)
            queries.answer_query(session, command, client)
        case c.EngineCommand():
            from engine.session.console.table import run_engine_command

            if command.attachments:
                await setup.load_now(session)
            run_engine_command(session, command, client)
        case c.Resync():
            attaching.send_snapshot(session, client)
        case c.Attach():
            attaching.attach(session, command, client)
        case c.Detach():
            attaching.detach(session, command.client or client)
        case c.PluginCommand():
            await setup.load_now(session)
            queries.reply_later(session, client, command.id, catalog.plugin_work(session, command))
        case c.DriverStart():
            from engine.session.plugin_driver import start_driver

            await setup.load_now(session)
            start_driver(session, command)
        case c.StartLoop() | c.ContinueLoop() | c.ChooseHat() | c.RollBackIteration():
            await loops().obey(session, command)
        case c.SendToBackground():
            user_shell.send_to_background(session)
        case c.OutsideEvent():
            outside.deliver(session, command.source, command.text)
        case c.HostEvent():
            outside.republish(session, command)
        case c.Checkpoint():
            await lifecycle.checkpoint(session, command, client)
        case c.KeepWarm():
            lifecycle.keep_warm(session, command)
        case c.HandOver():
            lifecycle.hand_over(session)
        case c.Park():
            return await park(session)
        case c.Save():
            session.log.materialise()
        case c.NewSession():
            return await lifecycle.new_session(session)
        case c.Resume():
            return await lifecycle.resume(session, command, client)
        case c.Fork():
            return await lifecycle.fork(session, command)
        case c.End():
            await lifecycle.end(session, command)
        case _:
            assert_never(command)
    return None
