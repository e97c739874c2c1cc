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
from engine.protocol.entries import Compacted
from engine.protocol.items import Item, SystemItem, ToolResultsItem, UserItem
from engine.providers.model import ContextOverflow
from engine.session import context, interruptions, models
from engine.session.secrets import masked_text
from engine.session.session import Session, Turn
from engine.session.summaries import abridge, summarise

DUE_AT = 0.8  # of the window
TAIL = 0.3
WORTHWHILE = 0.1  # less than this to drop, and an automatic summary would only repeat each step
MAX_PER_REPLY = 3
ATTEMPTS = 2
TIME_LIMIT = 120
_DROPPED = "Earlier history was dropped to fit the context window, and could not be summarised."

Source = Literal["manual", "auto", "overflow"]


class Span(Data):
    """The items to replace."""

    start: int
    end: int
    items: list[Item]


def _leads(item: Item) -> bool:
    instructs = isinstance(item, UserItem) and item.synthetic in context.INSTRUCTION_TAGS
    return instructs or isinstance(item, SystemItem)


def choose_span(items: list[Item], tail_tokens: float) -> Span | None:
    start = next((n for n, item in enumerate(items) if not _leads(item)), len(items))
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


def is_due(session: Session) -> bool:
    return context.tokens_used(session) >= DUE_AT * context.window(session)


def compact(session: Session, command: Compact) -> None:
    if session.busy:
        session.notice("Tiller is busy. Compact when the turn is over.", "warning")
        return
    models.require_model(session)
    interruptions.keep_unfinished(session, crashed=True)
    history = session.state.history
    window = context.window(session)
    conversation = sum(item_tokens(item) for item in history.items if not _leads(item))
    if span := choose_span(history.items, TAIL * min(window, conversation)):
        _start(session, "manual", span, command.instructions, window)
    else:
        session.notice("There is nothing to compact yet.")


def start_if_due(session: Session, turn: Turn) -> bool:
    if turn.compactions or not is_due(session):
        return False
    window, history = context.window(session), session.state.history
    # The server's count shows how far off the estimates are.
    scale = min(history.estimated_tokens / context.tokens_used(session), 1)
    span = choose_span(history.items, TAIL * window * scale)
    if not span or sum(map(item_tokens, span.items)) < WORTHWHILE * window * scale:
        return False
    turn.compactions += 1
    _start(session, "auto", span, None, window)
    return True


def after_overflow(session: Session, turn: Turn, error: ContextOverflow) -> None:
    history = session.state.history
    window = min(error.window or context.window(session), context.window(session))
    tail = TAIL * min(window, history.estimated_tokens) / (turn.compactions + 1)
    span = choose_span(history.items, tail) if turn.compactions < MAX_PER_REPLY else None
    if span:
        turn.compactions += 1
        _start(session, "overflow", span, None, window)
        return
    parts = context.report(session).parts
    largest = max(parts, key=lambda name: parts[name])
    advice = (
        f"Compacting cannot make it fit. The largest part is the {largest.replace('_', ' ')}, at "
        f"about {parts[largest]:,} tokens. Shrink that, /rewind, or pick a larger /model."
    )
    interruptions.fail_turn(session, TillerError(f"{error} {advice}"))


def _start(session: Session, source: Source, span: Span, focus: str | None, window: int) -> None:
    def failed(error: Exception) -> None:
        _end(session)
        message = f"The summary failed, and the history is as it was. {explain(error)}"
        session.emit(ev.CompactionFailed(message, not isinstance(error, TillerError)))

    model = models.summary_model(session)
    jobs = session.compaction = session.new_jobs(failed)
    spent = partial(jobs.report, partial(session.workspace.budget.count_usage, session))
    room = min(model.context_window, window)
    focus = focus and masked_text(focus, session.workspace.tools.masker)
    write = partial(summarise, model, span.items, window=room, focus=focus, spent=spent)

    async def with_floor() -> str | None:
        deadline = asyncio.get_running_loop().time() + TIME_LIMIT
        for _ in range(ATTEMPTS):
            try:
                async with asyncio.timeout_at(deadline):
                    return await write()
            except TimeoutError:
                break
            except TillerError:
                continue
        return None

    async def work() -> str | None:
        if hooks := session.workspace.hooked("pre_compact"):
            await hooks.pre_compact("manual" if source == "manual" else "auto")
        return await (write() if source == "manual" else with_floor())

    session.emit(ev.CompactionStarted(source, f"{model.name} reads the history to summarise it."))
    jobs.start(work, partial(_apply, session, span, window))


def _end(session: Session) -> None:
    session.compaction, session.winding_down = None, not session.turn


def _digest(session: Session, span: Span, summary: str | None, window: int) -> UserItem:
    """The goal and the latest request come from the log, whatever the summary says."""
    parts = [f"Summary of the earlier conversation:\n\n{summary}" if summary else _DROPPED]
    limit = min(window * CHARS_PER_TOKEN // 20, 8000)
    first, latest = session.state.first_request, session.state.latest_request
    kept = session.state.history.items[span.end :]
    parts.append(f"The user's first request:\n{abridge(first, limit)}" if first else "")
    if latest != first and not any(isinstance(i, UserItem) and i.text == latest for i in kept):
        parts.append(f"The user's latest request:\n{abridge(latest, limit)}")
    return UserItem("\n\n".join(filter(None, parts)), "compaction_summary")


def _apply(session: Session, span: Span, window: int, summary: str | None) -> None:
    _end(session)
    digest = _digest(session, span, summary, window)
    session.record(Compacted((digest,), span.start, span.end, degraded=summary is None))
    state, session_id = session.state, session.log.id
    count = len(state.history.items)
    session.emit(ev.CompactionApplied(session_id, session_id, len(state.queue), count))
