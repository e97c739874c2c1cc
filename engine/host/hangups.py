"""A turn whose terminal has gone goes on under limits, and the next start says so."""

import contextlib

from engine import paths
from engine.host import sockets
from engine.session.actor import Actor
from engine.session.session import Session


def restrain_if_unattended(actor: Actor, gone: int) -> None:
    """Only if the client `gone` was the last that could have stopped the work."""
    attached = actor.audience.attached
    if actor.at_work and [e.id for e in attached.values() if e.mode != "observe"] == [gone]:
        _restrain(actor.session)


def _restrain(session: Session) -> None:
    config = session.project.config.host
    dollars = session.budget.restrain(config.hangup_minutes, config.hangup_dollars)
    note = f"{config.hangup_minutes:g} minutes and ${dollars:g}"
    with contextlib.suppress(OSError):
        paths.write_private(sockets.folder() / f"{session.log.id}.note", note.encode())


def take_notes(shown: str) -> list[str]:
    """Each is told once. `shown` is the session on the reader's screen."""
    notes = []
    for path in sorted(sockets.folder().glob("*.note")):
        with contextlib.suppress(OSError):
            limits = path.read_bytes().decode(errors="replace")
            path.unlink()
            which = "this session" if path.stem == shown else f"session {path.stem}"
            way = "" if path.stem == shown else f" To see it: tiller attach {path.stem}"
            notes.append(
                f"A terminal closed while {which} was at work, so it went on in the background, "
                f"for at most {limits}.{way}"
            )
    return notes
