"""Comments wait in the log, until they go to the model as one message."""

import os
from functools import partial

from msgspec.structs import replace

from engine.changes.comparing import Compared
from engine.changes.listing import on_disk
from engine.decoding import as_shown
from engine.prompt.comments import as_message, lines_of, relocated, shortened
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol.review import Comment
from engine.session.history.imports import objection_of
from engine.session.session import Session
from engine.session.step import Refused, in_thread
from engine.session.turn import messages

MAX_COMMENTS = 500
MAX_COMMENT_CHARS = 20_000


async def set_comment(session: Session, comment: Comment) -> None:
    held = session.state.review.comments
    if not comment.text.strip():
        if comment.id in held:
            session.record(e.CommentsDropped((comment.id,)))
        return
    if comment.id not in held and len(held) >= MAX_COMMENTS:
        raise Refused(f"{MAX_COMMENTS} comments are waiting. Send those first.")
    if len(comment.text) > MAX_COMMENT_CHARS:
        raise Refused(f"A comment is at most {MAX_COMMENT_CHARS:,} characters. Shorten it.")
    if "\0" in comment.path or not 0 <= comment.first <= comment.last:
        raise Refused("A comment needs a path, and lines with 0 <= first <= last.")
    masker = session.project.tools.masker
    await in_thread(partial(masker.look, [session.project.cwd / comment.path]))
    masker.accept(comment.text)
    # Masked before it is shortened, since a secret that is cut up would not be recognised.
    quote = shortened(lines_of(masker.mask("\n".join(comment.quote))))
    session.log.materialise()
    session.record(e.CommentSet(replace(comment, quote=quote)))


def mark_seen(session: Session, command: c.MarkSeen) -> None:
    session.log.materialise()
    session.record(e.SeenMarked(command.path, command.version, command.seen))


async def send(session: Session, overall: str) -> None:
    if not (held := session.state.review.comments):
        raise Refused("There are no comments to send.")
    session.models.require()
    text = await in_thread(partial(_message, session, list(held.values()), overall))
    message = c.Steer(text) if session.running.busy else c.Submit(text)
    if not (session.running.driver and session.running.driver.takes(message)):
        await messages.send(session, message)
    session.record(e.CommentsDropped(tuple(held)))


def _message(session: Session, comments: list[Comment], overall: str) -> str:
    """Blocking. Lines are numbered as the files are now, and the read rules hold for quotes."""
    objection, masker = objection_of(session), session.project.tools.masker
    cwd, outdated = session.project.cwd.resolve(), set()
    for at, comment in enumerate(comments):
        if objection(path := cwd / comment.path):
            comments[at] = replace(comment, quote=())
        elif comment.quote and not (comment.removed or comment.revision):
            text = Compared("", None, on_disk(os.fsencode(path))).texts[1]
            if moved := relocated(comment, lines_of(masker.mask(as_shown(text)))):
                comments[at] = moved
            else:
                outdated.add(comment.id)
    return as_message(comments, outdated, overall)
