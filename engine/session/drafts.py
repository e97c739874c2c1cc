"""The unsent text, kept beside the log."""

import contextlib

from engine import paths
from engine.log import files
from engine.log.store import LogUnwritable
from engine.protocol.events import Dequeued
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


def give_back(session: Session, text: str) -> None:
    """Return text to the prompt. It is in the draft before the log lets go of it."""
    if session.launch.interactive and not session.parent:
        save_draft(session, "\n".join(filter(None, (text, session.draft))))
    session.emit(Dequeued(text))
