"""A turn whose terminal has gone goes on under limits, and the next start says so."""

import contextlib
import time
from dataclasses import replace

from engine import paths
from engine.host import sockets
from engine.session.session import Session


def restrain(session: Session) -> None:
    config, limits = session.workspace.config.host, session.limits
    dollars, cost = config.hangup_dollars, session.state.cost or 0
    held_back = None
    if limits.max_cost is not None:
        left = max(limits.max_cost - (cost - session.cost_before_limits), 0)
        dollars, held_back = min(dollars, left), max(left - dollars, 0)
    session.cost_before_limits = cost
    session.limits = replace(
        limits,
        scope="a session whose terminal hung up",
        max_cost=dollars,
        deadline=time.time() + config.hangup_minutes * 60,
        lifted_by_attaching=True,
        held_back=held_back,
    )
    note = (
        f"A terminal closed while session {session.log.id} was at work, so it went on in the "
        f"background, for at most {config.hangup_minutes:g} minutes and ${dollars:g}. "
        f"To see it: tiller attach {session.log.id}"
    )
    with contextlib.suppress(OSError):
        paths.write_private(sockets.folder() / f"{session.log.id}.note", note.encode())


def take_notes() -> list[str]:
    """Each is told once."""
    notes = []
    for path in sorted(sockets.folder().glob("*.note")):
        with contextlib.suppress(OSError):
            notes.append(path.read_bytes().decode(errors="replace"))
            path.unlink()
    return notes
