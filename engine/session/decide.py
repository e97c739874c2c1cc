"""From a command to its handler. A command without one fails type checking."""

from typing import assert_never

from engine.protocol import commands as c
from engine.session import (
    approvals,
    cancelling,
    compaction,
    lifecycle,
    messages,
    queries,
    queue,
    settings,
    starting,
    user_shell,
)
from engine.session.attaching import send_snapshot
from engine.session.session import Session


async def decide(session: Session, command: c.Command, client: int) -> Session | None:
    """Returns the session to go on with, if that is another. Handlers wait only for the disk."""
    match command:
        case c.Submit() | c.Steer() | c.FollowUp():
            await messages.send(session, command)
        case c.Prompt():
            messages.prompt(session, command)
        case c.Interject():
            messages.interject(session, command)
        case c.SubmitPrepared():
            messages.submit_prepared(session, command)
        case c.SetDraft():
            messages.set_draft(session, command)
        case c.EditQueued():
            queue.edit_queued(session, command)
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
            queries.answer_query(session, command, client)
        case c.EngineCommand():
            from engine.session.console.table import run_engine_command

            run_engine_command(session, command, client)
        case c.Resync():
            send_snapshot(session, client)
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
