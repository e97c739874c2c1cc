"""Leaving one session for another, handing it to another process, and ending."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from msgspec import structs

from engine.errors import TillerError
from engine.log.lookup import find_session
from engine.log.state import State
from engine.log.store import SessionLog, open_log
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.entries import SettingSet
from engine.protocol.settings import ReasoningLevel
from engine.session import views
from engine.session.launch import Launch
from engine.session.lifecycle import jobs, loading, terms
from engine.session.session import Session
from engine.session.step import Elsewhere, in_thread
from engine.session.turn import cancelling

SAVE_TIME = 2
END_HOOK_TIME = 5
_CAUSES = {"host_shutdown": "host stop", "error": "crash"}


def abandon(session: Session, end_hook_time: float | None = None) -> None:
    """Stop all that it has started, and write nothing. With no time, its end hooks do not run."""
    session.running.abandon()
    session.models.stop_loading()
    session.jobs.close()
    session.streamed.close()
    if not session.parent:
        session.step.part(session.project.aclose(end_hook_time))


async def release(
    session: Session, end_hook_time: float | None, *, jobs_go_on: bool = False
) -> None:
    """Save first, and hear the last from its children. Open asks stay in the log.

    If its jobs go on, they are left in the toolbox's parcel for the session that follows.
    """
    session.running.leave("closing")
    save = session.log.checkpoint()

    async def saved() -> None:
        await session.running.children_ended(SAVE_TIME)
        await session.project.tools.jobs_settled()
        if save:
            await asyncio.to_thread(save)

    await Elsewhere(saved)
    if jobs_go_on and not session.parent:
        session.project.tools.pack_jobs()
    abandon(session, end_hook_time)


async def put_away(session: Session, on_cancel: Callable[[], None] | None = None) -> None:
    """Once released, if no session follows here. With `on_cancel`, clients can attach meanwhile."""
    session.step.part(session.models.aclose())
    await Elsewhere(session.step.parted, on_cancel)


async def _close(
    session: Session, cause: str | None, end_hook_time: float, *, jobs_go_on: bool = False
) -> None:
    if not session.log.read_only:
        cancelling.stop_work(session, cause)
    await release(session, end_hook_time, jobs_go_on=jobs_go_on)
    session.streamed.discard_if_empty()


async def end(session: Session, command: c.End) -> None:
    await _close(session, _CAUSES.get(command.reason), command.grace)
    hooks = session.project.hooks
    await put_away(session, on_cancel=hooks.stop_all if hooks else None)
    session.log.close()
    session.emit(ev.Ended(command.reason))


async def checkpoint(session: Session, command: c.Checkpoint, client: int) -> None:
    cancelling.stop_work(session, "restart")
    await Elsewhere(session.project.tools.jobs.close_shells)
    session.notice("Saved for a restart." if command.reason == "reload" else "Saved.")
    session.reply(client, c.CHECKPOINT_REPLY_ID, {"ok": True})


def keep_warm(session: Session, command: c.KeepWarm) -> None:
    session.step.audience.keep_warm(command.on)
    session.notice(f"This session is {'' if command.on else 'not '}kept warm.")


def hand_over(session: Session) -> None:
    running = session.running
    session.log.materialise()
    running.leave("handing over")
    if running.driver and not running.driver.runs_detached:
        running.revoke_driver("the last client left")


def ready_to_hand_over(session: Session) -> bool:
    return session.running.leaving == "handing over" and session.running.between_steps


async def finish_hand_over(session: Session) -> None:
    await release(session, end_hook_time=None, jobs_go_on=True)
    await put_away(session)
    session.log.close(keep_empty=True)
    session.emit(ev.Ended("handed_over"))


async def _switch(
    session: Session,
    launch: Launch,
    log: SessionLog,
    event: ev.Cleared | ev.Resumed,
    keep_items: int | None = None,
) -> Session:
    """The old session stays open unless the new one loads. Its end hooks hold nothing up."""
    following, tools = loading.make_next(session, launch, log, keep_items), session.project.tools
    try:
        await _close(session, None, END_HOOK_TIME, jobs_go_on=True)
        session.log.close()
        _show(session, following, event, "clear" if isinstance(event, ev.Cleared) else "resume")
    except BaseException:
        log.close()
        if tools.parcel:
            tools.parcel.drop()
        raise
    jobs.take_up(following, tools.parcel)
    jobs.say_what_goes_on(following)
    return following


async def reopen(broken: Session, log: SessionLog, *, writable: bool) -> Session:
    """From what is on disk, after a step has failed."""
    log = await asyncio.to_thread(log.reopened)
    launch = launch_again(broken) if log.on_disk else _like(broken)
    following = loading.make_next(broken, replace(launch, limits=broken.budget.carried_on()), log)
    with log.frozen(not writable):
        following.draft.save(broken.draft.text)
        _show(broken, following, None, None)
    return following


def _show(old: Session, new: Session, event: ev.Event | None, start_source: str | None) -> None:
    """Clients see the new session in place of the old. Its logged prompts wait for a resume."""
    step, mark = new.step, len(new.step.events)
    loading.begin(new, start_source)
    # The entries and prompts that beginning wrote are in the tail, and raised below.
    said = [e for e in step.events[mark:] if not isinstance(e, ev.Stream | ev.PromptRaised)]
    del step.events[mark:]
    step.emit_all(ev.PromptResolved(each.id) for each in views.pending_prompts(old))
    step.emit_all(filter(None, [event]))
    if old.setup.catalog != new.setup.catalog:
        step.emit(ev.CatalogChanged(new.setup.catalog))
    step.emit(ev.TranscriptReplaced(new.page(), views.in_flight(new), new.draft.text))
    step.emit_all([*said, *map(ev.PromptRaised, views.pending_prompts(new))])


def launch_again(session: Session) -> Launch:
    """For opening a stored session in this one's place, with the model and mode that it stored."""
    launch, kept = session.launch, session.state.terms
    return replace(
        launch,
        model=None,
        base_url=None,
        mode=None,
        cwd=session.project.cwd,
        allow=[rule for rule in launch.allow if rule in kept.allow],  # unless forgotten since
        deny=[rule for rule in launch.deny if rule in kept.deny],
        keep_warm=session.step.audience.warm,
        limits=session.budget.carried_on(),
        inherits=None,
        carry_on=False,
        jobs=None,
    )


def _like(session: Session) -> Launch:
    """For an empty session with this one's model, mode and terms."""
    state = session.state
    return replace(
        launch_again(session),
        model=state.settings.model if session.models.current else None,
        base_url=state.settings.base_url,
        mode=state.mode,
        inherits=structs.replace(state.terms, unchecked=(), in_use=()),
    )


def _for_another(session: Session, stored: State) -> Launch:
    """The flags go along to a stored session. Limits that came from this one's log do not."""
    launch, given = launch_again(session), session.launch.limits
    if stored.is_newly_imported:
        launch = replace(_like(session), inherits=None)
    limits = replace(launch.limits, max_requests=given.max_requests)
    return replace(launch, limits=given if given.max_cost is None else limits)


async def new_session(session: Session) -> Session:
    level, log = session.state.settings.reasoning_level, open_log(None)
    following = await _switch(session, _like(session), log, ev.Cleared(log.id))
    if "reasoning_level" in session.state.chosen:
        log.append(SettingSet(ReasoningLevel(level)), lazily=True)
    return following


async def resume(session: Session, command: c.Resume, client: int) -> Session | None:
    try:
        session.running.require_free("resume another session")
        found = await in_thread(partial(find_session, command.query))
        if found == session.log.id and not command.fork:
            raise TillerError("That is the session you are in.")
        log = await in_thread(partial(open_log, found, fork=command.fork))
        by_id = found.lower().startswith(command.query.strip().lower())
        via: Literal["name", "id", "fork"] = "fork" if command.fork else "id" if by_id else "name"
        resumed = ev.Resumed(command.id, session.log.id, log.id, via)
        following = await _switch(session, _for_another(session, log.state), log, resumed)
        terms.tell_kept(following)
        return following
    except TillerError as error:
        session.reply(client, command.id, error)
        return None


async def fork(session: Session, command: c.Fork) -> Session:
    session.running.require_free("fork")
    if not session.state.history.items:
        raise TillerError("There is nothing to fork yet.")
    log = await in_thread(partial(open_log, session.log.id, fork=True))
    resumed = ev.Resumed(0, session.log.id, log.id, "fork")
    return await _switch(session, launch_again(session), log, resumed, command.keep_items)
