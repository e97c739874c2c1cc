"""The unsent text, kept beside the log."""

import contextlib

from engine import paths
from engine.log import files
from engine.log.store import LogUnwritable
from engine.prompt.marks import plain
from engine.prompt.returning import as_written
from engine.protocol.events import Dequeued
from engine.protocol.items import QueuedMessage, UserItem
from engine.session.session import Session


def load_draft(session: Session) -> None:
    with contextlib.suppress(OSError):
        session.draft = files.draft_path(session.log.id).read_bytes().decode(errors="replace")


def save_draft(session: Session, text: str) -> None:
    if text == session.draft or session.log.read_only:
        return
    session.draft, path = text, files.draft_path(session.log.id)
    try:
        if text:
            session.log.materialise()
            paths.write_private(path, text.encode(errors="replace"))
        else:
            path.unlink(missing_ok=True)
    except (OSError, LogUnwritable):
        warning = f"Cannot keep your draft in {path.parent}. Is it full, or read-only?"
        session.warn_once(warning)


def give_back(session: Session, *messages: UserItem | QueuedMessage) -> None:
    """Return messages to the prompt. They are in the draft before the log lets go of them."""
    written = "\n".join(
        as_written(each.text, each.attachments, len(each.images) if type(each) is UserItem else 0)
        for each in messages
    )
    if session.launch.interactive and not session.parent:
        save_draft(session, "\n".join(filter(None, (written, session.draft))))
    text = plain(written)
    session.emit(Dequeued(text, None if written == text else written))
