import asyncio

from engine.log.store import SessionLog, open_named
from engine.session import terms
from engine.session.actor import Actor
from engine.session.jobs import Desk
from engine.session.launch import Launch
from engine.session.loading import make_session


def open_session(
    launch: Launch, keep_items: int | None = None, *, log: SessionLog | None = None
) -> Actor:
    """Raises TillerError if the session cannot be opened. `log` is its log, if that is open."""
    log = log or open_named(launch.resume, fork=launch.fork)
    session = make_session(Desk(), launch, log, {}, keep_items)
    if not launch.carry_on:
        terms.tell_kept(session)
    return Actor(session)


async def open_stored(launch: Launch) -> Actor:
    """The same, for a process whose other sessions must not wait while a log is read."""
    log = await asyncio.to_thread(open_named, launch.resume, fork=launch.fork)
    return open_session(launch, log=log)
