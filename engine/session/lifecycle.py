"""Leaving one session for another, and ending."""

import asyncio
import contextlib
from dataclasses import replace
from typing import Literal

from engine.errors import TillerError
from engine.log.lookup import find_session
from engine.log.store import LogUnwritable, SessionLog, open_log
from engine.protocol import commands as c
from engine.protocol.entries import SettingSet
from engine.protocol.events import (
    CatalogChanged,
    Cleared,
    Ended,
    Event,
    PromptRaised,
    Resumed,
    Stream,
    TranscriptReplaced,
)
from engine.protocol.settings import ReasoningLevel
from engine.session import cancelling, interruptions, loading, models, terms, views
from engine.session.dialogs import retract_prompts
from engine.session.launch import Launch
from engine.session.messages import append_aside
from engine.session.queries import failure, reply
from engine.session.session import Session

SAVE_TIME = 2
END_HOOK_TIME = 5
_CAUSES = {"host_shutdown": "host stop", "error": "crash"}


async def release(session: Session, end_hook_time: float | None) -> None:
    """Save, and stop what the session has started. Open asks stay in the log."""
    with contextlib.suppress(LogUnwritable):
        models.stop_loading(session)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SAVE_TIME):
                for child in list(session.children):
                    await child.wait()
        await session.log.sync()
        if save := session.log.checkpoint():
            await asyncio.to_thread(save)
    session.jobs.close()
    if session.turn:
        session.turn.jobs.close()
    session.turn, session.winding_down = None, False
    session.journal.close()
    if not session.parent:
        await session.workspace.aclose(end_hook_time)


async def close_models(session: Session) -> None:
    if not session.parent:
        await asyncio.gather(*(model.aclose() for model in session.open_models.values()))


async def close(session: Session, cause: str | None, grace: float) -> None:
    """Cancel and release everything but the models, which the next session may want."""
    with contextlib.suppress(LogUnwritable):
        cancelling.stop_work(session, cause)
    await release(session, grace)
    if not session.live.blocks():
        session.journal.remove()
    session.log.close()


async def end(session: Session, command: c.End) -> None:
    try:
        await close(session, _CAUSES.get(command.reason), command.grace)
        await close_models(session)
    finally:
        session.handing_over = False
        session.emit(Ended(command.reason))


async def checkpoint(session: Session, command: c.Checkpoint, client: int) -> None:
    cancelling.stop_work(session, "restart")
    await session.workspace.tools.close_shells()
    session.notice("Saved for a restart." if command.reason == "reload" else "Saved.")
    reply(session, client, c.CHECKPOINT_REPLY_ID, {"ok": True})


def keep_warm(session: Session, command: c.KeepWarm) -> None:
    session.keep_warm = command.on
    session.notice(f"This session is {'' if command.on else 'not '}kept warm.")


def hand_over(session: Session) -> None:
    """From here on `advance` starts nothing."""
    session.log.materialise()
    session.handing_over = True
    if session.driver and not session.driver.runs_detached:
        interruptions.revoke_driver(session, "the last client left")


async def hand_over_if_ready(session: Session) -> None:
    turn = session.turn
    if not session.handing_over or session.compaction or session.user_command:
        return
    if session.children or (turn and (turn.waiting or turn.calls)):
        return
    session.handing_over = False
    if session.workspace.tools.jobs.running and not session.parent:
        append_aside(session, interruptions.JOBS_LEFT_BEHIND)
    await release(session, end_hook_time=None)
    await close_models(session)
    session.log.close(keep_empty=True)
    session.emit(Ended("handed_over"))


async def _switch(
    session: Session, launch: Launch, log: SessionLog, event: Event, keep_items: int | None = None
) -> Session:
    """The old session stays open unless the new one loads."""
    desk, mark = session.desk, len(session.desk.events)
    following = loading.make_session(desk, launch, log, session.open_models, keep_items)
    following.may_download |= session.may_download
    # What loading said is told after the old session's last words. Its entries are in the tail.
    said = [each for each in desk.events[mark:] if not isinstance(each, Stream | PromptRaised)]
    del desk.events[mark:]
    await close(session, None, END_HOOK_TIME)
    retract_prompts(session)
    following.emit(event)
    if session.catalog != following.catalog:
        following.emit(CatalogChanged(following.catalog))
    tail, replay = views.page(following), views.in_flight(following)
    following.emit(TranscriptReplaced(tail, replay, following.draft))
    desk.events += [*said, *map(PromptRaised, views.pending_prompts(following))]
    return following


def stored_settings_win(session: Session) -> Launch:
    limits = replace(session.limits, requests=session.workspace.budget.requests)
    if limits.max_cost is not None:
        limits = replace(limits, spent=(session.state.cost or 0) - session.cost_before_limits)
    return replace(
        session.launch,
        model=None,
        base_url=None,
        mode=None,
        cwd=session.workspace.cwd,
        keep_warm=session.keep_warm,
        limits=limits,
        inherits=None,
        carry_on=False,
    )


def _for_another(session: Session) -> Launch:
    """The flags go along to a stored session. Limits that came from this one's log do not."""
    launch, given = stored_settings_win(session), session.launch.limits
    limits = replace(launch.limits, max_requests=given.max_requests)
    return replace(launch, limits=given if given.max_cost is None else limits)


async def new_session(session: Session) -> Session:
    state, log = session.state, open_log(None)
    launch = replace(
        stored_settings_win(session),
        model=state.settings.model if session.model else None,
        base_url=state.settings.base_url,
        mode=state.mode,
        inherits=state.terms,
    )
    following = await _switch(session, launch, log, Cleared(log.id))
    following.start_source = "clear"
    if state.settings.reasoning_level != "default":
        log.append(SettingSet(ReasoningLevel(state.settings.reasoning_level)), lazily=True)
    return following


async def resume(session: Session, command: c.Resume, client: int) -> Session | None:
    try:
        session.require_idle("resume another session")
        found = await asyncio.to_thread(find_session, command.query)
        if found == session.log.id and not command.fork:
            raise TillerError("That is the session you are in.")
        log = await asyncio.to_thread(open_log, found, fork=command.fork)
        by_id = found.lower().startswith(command.query.strip().lower())
        via: Literal["name", "id", "fork"] = "fork" if command.fork else "id" if by_id else "name"
        resumed = Resumed(command.id, session.log.id, log.id, via)
        following = await _switch(session, _for_another(session), log, resumed)
        terms.tell_kept(following)
        return following
    except TillerError as error:
        reply(session, client, command.id, failure(error))
        return None


async def fork(session: Session, command: c.Fork) -> Session:
    session.require_idle("fork")
    if not session.state.history.items:
        raise TillerError("There is nothing to fork yet.")
    log = await asyncio.to_thread(open_log, session.log.id, fork=True)
    resumed = Resumed(0, session.log.id, log.id, "fork")
    return await _switch(session, stored_settings_win(session), log, resumed, command.keep_items)
