"""A turn whose terminal has gone goes on under limits, and the next start says so."""

import contextlib
import time
from dataclasses import replace

from engine import paths
from engine.host import sockets
from engine.host.local import at_work
from engine.session.actor import Actor
from engine.session.session import Session


def restrain_if_unattended(actor: Actor, gone: int) -> None:
    """Only if the client `gone` was the last that could have stopped the work."""
    attached = actor.current.desk.audience.attached
    if at_work(actor) and [e.id for e in attached.values() if e.mode != "observe"] == [gone]:
        _restrain(actor.session)


def _restrain(session: Session) -> None:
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
