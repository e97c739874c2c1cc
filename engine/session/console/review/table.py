"""From a command of the review to its handler."""

from typing import assert_never

from engine.protocol import commands as c
from engine.session.console.review import comments, reverts
from engine.session.session import Session


async def obey(
    session: Session, command: c.SetComment | c.SendComments | c.MarkSeen | c.Revert | c.UndoRevert
) -> None:
    match command:
        case c.SetComment():
            await comments.set_comment(session, command.comment)
        case c.SendComments():
            await comments.send(session, command.text)
        case c.MarkSeen():
            comments.mark_seen(session, command)
        case c.Revert():
            await reverts.revert(session, command)
        case c.UndoRevert():
            await reverts.undo_revert(session)
        case _:
            assert_never(command)
