import asyncio

from engine.log.lookup import find_session
from engine.log.store import SessionLog
from engine.session.actor import Actor
from engine.session.jobs import Desk
from engine.session.launch import Launch
from engine.session.loading import make_session, open_log


def open_session(launch: Launch, keep_items: int | None = None) -> Actor:
    """Raises TillerError, before anything is on screen, if the session cannot be opened."""
    return Actor(make_session(Desk(), launch, _log_for(launch), {}, keep_items))


async def open_stored(launch: Launch) -> Actor:
    """The same, for a process whose other sessions must not wait while a log is read."""
    log = await asyncio.to_thread(_log_for, launch)
    return Actor(make_session(Desk(), launch, log, {}))


def _log_for(launch: Launch) -> SessionLog:
    session_id = None if launch.resume is None else find_session(launch.resume)
    return open_log(session_id, fork=launch.fork)
