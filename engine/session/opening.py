from engine.log.lookup import find_session
from engine.session.actor import Actor
from engine.session.jobs import Desk
from engine.session.launch import Launch
from engine.session.loading import make_session, open_log


def open_session(launch: Launch, keep_items: int | None = None) -> Actor:
    """Raises TillerError, before anything is on screen, if the session cannot be opened."""
    session_id = None if launch.resume is None else find_session(launch.resume)
    log = open_log(session_id, fork=launch.fork)
    return Actor(make_session(Desk(), launch, log, {}, keep_items))
