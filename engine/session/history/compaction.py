"""Replacing older history with a summary, before the window fills or once it has."""

import asyncio
from functools import partial
from typing import Literal

from engine.errors import TillerError
from engine.faults import explain
from engine.log.tokens import CHARS_PER_TOKEN, item_tokens
from engine.protocol import events as ev
from engine.protocol.base import Data
from engine.protocol.commands import Compact
from engine.protocol.entries import Compacted, UsageCounted
from engine.protocol.items import AssistantItem, Item, ToolResultsItem, UserItem
from engine.providers.model import ContextOverflow, Model, Request
from engine.session.history import context, restating, unfinished
from engine.session.history.in_use import hooks_for
from engine.session.history.summaries import summarise, summarise_in_place
from engine.session.parts.models import with_server
from engine.session.parts.running import Turn
from engine.session.parts.secrets import masked_text
from engine.session.session import Session
from engine.session.step import JobGroup
from engine.tools.output import bounded

DUE_AT = 0.8  # of the window
FULL_AT = 0.95  # beyond this, no reply has room
TAIL = 0.3
WORTHWHILE = 0.1  # less than this to drop, and an automatic summary would only repeat each step
MAX_PER_REPLY = 3
_DROPPED = "Earlier history was dropped to fit the context window, and could not be summarised."

Source = Literal["manual", "auto", "overflow"]


class Span(Data):
    """The items to replace."""

    start: int
    end: int
    items: list[Item]


def choose_span(items: list[Item], tail_tokens: float) -> Span | None:
    start = next((n for n, item in enumerate(items) if not context.leads(item)), len(items))
    end = len(items)
    # What the user has just said is never summarised, whatever its size.
    while end > start and isinstance(last := items[end - 1], UserItem):
        if last.synthetic in ("compaction_summary", "shell"):
            break
        end, tail_tokens = end - 1, tail_tokens - item_tokens(last)
    for index in range(end - 1, start - 1, -1):
        if (tail_tokens := tail_tokens - item_tokens(items[index])) < 0:
            break
        if not isinstance(items[index], ToolResultsItem):
            end = index
    return Span(start, end, items[start:end]) if end > start else None


def _cheap_window(session: Session) -> int:
    """As much of the window as has the lowest price, unless the user has chosen a size."""
    model = session.running.turn.model if session.running.turn else session.models.current
    step = model and not session.settings.context_window and model.price_step
    return min(context.window(session), step) if step else context.window(session)


def is_due(session: Session) -> bool:
    return context.tokens_used(session) >= DUE_AT * _cheap_window(session)


def compact(session: Session, command: Compact) -> None:
    if session.running.busy:
        session.notice("Tiller is busy. Compact when the turn is over.", "warning")
        return
    session.models.require()
    unfinished.keep_unfinished(session, crashed=True)
    history = session.state.history
    window = context.window(session)
    conversation = sum(item_tokens(item) for item in history.items if not context.leads(item))
    if span := choose_span(history.items, TAIL * min(window, conversation)):
        _start(session, "manual", span, command.instructions, window)
    else:
        session.notice("There is nothing to compact yet.")


def start_if_due(session: Session, turn: Turn) -> bool:
    if turn.replies in turn.summaries or not is_due(session):
        return False
    if turn.summary_failed and not _is_full(session):  # Or each step would wait for it again.
        return False
    window, history = _cheap_window(session), session.state.history
    # The server's count shows how far off the estimates are.
    scale = min(history.estimated_tokens / context.tokens_used(session), 1)
    span = choose_span(history.items, TAIL * window * scale)
    if not span or sum(map(item_tokens, span.items)) < WORTHWHILE * window * scale:
        return False
    turn.summaries.append(turn.replies)
    _start(session, "auto", span, None, window)
    return True


def after_overflow(session: Session, turn: Turn, error: ContextOverflow) -> str | None:
    """Starts a summary, or else says what the user can do."""
    history, tried = session.state.history, turn.summaries.count(turn.replies)
    window = min(error.window or context.window(session), context.window(session))
    tail = TAIL * min(window, history.estimated_tokens) / (tried + 1)
    span = choose_span(history.items, tail) if tried < MAX_PER_REPLY else None
    if span:
        turn.summaries.append(turn.replies)
        _start(session, "overflow", span, None, window)
        return None
    parts = context.report(session).parts
    largest = max(parts, key=lambda name: parts[name])
    return (
        f"Compacting cannot make it fit. The largest part is the {largest.replace('_', ' ')}, at "
        f"about {parts[largest]:,} tokens. Shrink that, /rewind, or pick a larger /model."
    )


def _start(session: Session, source: Source, span: Span, focus: str | None, window: int) -> None:
    def failed(error: Exception) -> None:
        session.running.end_summary()
        message = f"The summary failed, and the history is as it was. {explain(error)}"
        session.emit(ev.CompactionFailed(message, not isinstance(error, TillerError)))
        if turn := session.running.turn:
            turn.summary_failed = True

    model, before = summary_model(session), session.state.history.items[:]
    session.running.begin_summary(jobs := JobGroup(session.step, failed))
    spent = partial(jobs.report, partial(count_usage, session))
    room, retries = min(model.context_window, window), session.settings.api_retries
    # Only then is a history dropped for want of a summary.
    must_shrink = source == "overflow" or (source == "auto" and _is_full(session))

    async def write(focus: str | None) -> str:
        focus = focus and await asyncio.to_thread(masked_text, focus, session.project.tools.masker)
        if usual := await jobs.ask(partial(_usual_request, session, model, source, span)):
            summary = await summarise_in_place(model, usual, window=room, focus=focus, spent=spent)
            if summary:
                return summary
        items = context.fit_to_send(session, span.items)
        return await summarise(model, items, window=room, focus=focus, spent=spent, retries=retries)

    async def work() -> tuple[str | TillerError, list[UserItem]]:
        await session.setup.settled()
        trigger = "manual" if source == "manual" else "auto"
        if hooks := hooks_for(session, "pre_compact"):
            await hooks.pre_compact(trigger, focus or "")
        try:
            summary: str | TillerError = await write(focus)
        except TillerError as error:
            if not must_shrink:
                raise
            summary = error
        restated = await restating.files(session, before, span.end, _fitted(source, before, window))
        hooks = hooks_for(session, "post_compact") or hooks_for(session, "session_start")
        if (
            hooks
            and isinstance(summary, str)
            and (text := await hooks.post_compact(trigger, summary))
        ):
            restated.append(UserItem(text, "system_reminder"))
        return summary, restated

    session.emit(ev.CompactionStarted(source, f"{model.name} reads the history to summarise it."))
    jobs.start(work, lambda done: _apply(session, source, span, window, *done))


def _is_full(session: Session) -> bool:
    return context.tokens_used(session) >= FULL_AT * context.window(session)


def _fitted(source: Source, items: list[Item], window: int) -> int:
    """The window for what is restated. After an overflow, the real one may be far smaller."""
    return min(window, sum(map(item_tokens, items))) if source == "overflow" else window


def _usual_request(session: Session, model: Model, source: Source, span: Span) -> Request | None:
    """The most of the history that the model has cached and has room to summarise, if that holds
    the span. A new prompt is left out, or the model would answer it."""
    turn, history = session.running.turn, session.state.history
    if model is not ((turn and turn.model) or session.models.current):
        return None
    if not session.project.has_offered_tools:  # It has been resumed, and has had no turn yet.
        session.project.offer_tools(session.jobs.warn_once)
    items, used = history.items, context.tokens_used(session)
    count = context.unanswered_from(items)
    most = FULL_AT * max(model.context_window, context.window(session))
    if source == "overflow" or used >= most:
        replies = (at for at, item in enumerate(items) if isinstance(item, AssistantItem))
        count = max(replies, default=0)  # as in the last request that was answered
    if count < span.end or used - sum(map(item_tokens, items[count:])) >= most:
        return None
    return context.build_request(session, model, turn.settings if turn else session.settings, count)


def summary_model(session: Session) -> Model:
    settings, turn = session.settings, session.running.turn
    if not settings.compaction_model:
        return (turn and turn.model) or session.models.require()
    return session.models.get(with_server(settings.compaction_model, None, settings))


def count_usage(session: Session, counted: UsageCounted) -> None:
    session.budget.spend(counted.cost)
    session.record(counted)


def _digest(session: Session, span: Span, summary: str | None, window: int) -> UserItem:
    """The goal and the latest request come from the log, whatever the summary says."""
    parts = [f"Summary of the earlier conversation:\n\n{summary}" if summary else _DROPPED]
    limit = min(window * CHARS_PER_TOKEN // 20, 8000)
    first, latest = session.state.first_request, session.state.latest_request
    kept = session.state.history.items[span.end :]
    parts.append(f"The user's first request:\n{bounded(first, limit)}" if first else "")
    if latest != first and not any(isinstance(i, UserItem) and i.text == latest for i in kept):
        parts.append(f"The user's latest request:\n{bounded(latest, limit)}")
    if context.may_use(session, context.HISTORY_TOOL):
        parts.append(f"{context.HISTORY_TOOL} finds the exact words of anything earlier.")
    return UserItem("\n\n".join(filter(None, parts)), restating.TAG)


def _apply(
    session: Session,
    source: Source,
    span: Span,
    window: int,
    summary: str | TillerError,
    files: list[UserItem],
) -> None:
    session.running.end_summary()
    items, lost = session.state.history.items, isinstance(summary, TillerError)
    room = _fitted(source, items, window)
    digest = (
        _digest(session, span, summary if isinstance(summary, str) else None, window),
        *restating.plan(items, span.end, room),
        *restating.skills(items, span.end, room),
        *files,
        *restating.running(session),
    )
    masked = session.project.tools.masker.mask_all(digest)
    session.record(Compacted(masked, span.start, span.end, degraded=lost))
    if lost:
        loss = "No summary could be written, so earlier messages were dropped."
        session.notice(f"{loss} {summary}", "warning")
    state, session_id = session.state, session.log.id
    count = len(state.history.items)
    session.emit(ev.CompactionApplied(session_id, session_id, len(state.queue), count))
