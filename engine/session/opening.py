"""The top of the engine: it opens a session, and gives it all that is built on sessions."""

import asyncio
from typing import Any

from engine.log.store import SessionLog, open_named
from engine.protocol.commands import DriverStart
from engine.session.actor import Actor
from engine.session.children.subagent_tools import subagent_tools
from engine.session.history.remembering import Remember
from engine.session.history.searching import SearchHistory
from engine.session.launch import Launch
from engine.session.lifecycle import loading, terms
from engine.session.session import Features, Loops, Session
from engine.session.step import Step
from engine.tools.tool import Tool


def _loops() -> Loops:
    from engine.loop.commands import LOOPS

    return LOOPS


def _start_driver(session: Session, command: DriverStart) -> None:
    from engine.session.children.plugin_driver import start_driver

    start_driver(session, command)


def _own_tools(session: Session) -> list[Tool[Any]]:
    return [*subagent_tools(session), SearchHistory(), Remember()]


FEATURES = Features(_loops, _own_tools, _start_driver)


def open_session(
    launch: Launch, keep_items: int | None = None, *, log: SessionLog | None = None
) -> Actor:
    """Raises TillerError if the session cannot be opened. `log` is its log, if that is open."""
    log = log or open_named(launch.resume, fork=launch.fork)
    session = loading.make_session(Step(), launch, log, FEATURES, keep_items=keep_items)
    session.step.audience.keep_warm(launch.keep_warm)
    loading.begin(session, "resume" if log.state.history.items else "startup")
    if not launch.carry_on:
        terms.tell_kept(session)
    return Actor(session)


async def open_stored(launch: Launch) -> Actor:
    """The same, for a process whose other sessions must not wait while a log is read."""
    try:
        log = await asyncio.to_thread(open_named, launch.resume, fork=launch.fork)
        return open_session(launch, log=log)
    except BaseException:
        if launch.jobs:
            launch.jobs.drop()
        raise
