"""What an iteration's events amount to, and when a loop must stop."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from engine.log.loop_state import LoopState
from engine.loop.routing import RESUME, matches
from engine.protocol.items import Todo
from engine.protocol.loop import COORDINATOR, Hat, LoopOutcome, LoopSpec, Signal

MAX_SIGNALS = 100  # of one iteration
MAX_PAYLOAD_CHARS = 20_000
MAX_REPEATS = 3  # identical or malformed events
MAX_UNCHANGED = 5
FAILED, LIMIT, INTERRUPTED = 1, 2, 130


class _Line(msgspec.Struct):
    topic: str
    payload: object = None
    target: str | None = None


class Harvest(NamedTuple):
    signals: tuple[Signal, ...]
    malformed_streak: int
    claims_completion: bool


def harvest(loop: LoopState, hat: Hat, lines: Sequence[str], reply: str | None) -> Harvest:
    """`reply` is None if the iteration failed."""
    spec, streak, signals = loop.spec, loop.streaks.malformed, list[Signal]()
    for line in lines[-MAX_SIGNALS:]:
        signal = _parse(line, hat)
        streak = 0 if signal else streak + 1
        signals.append(_in_scope(spec, hat, signal) if signal else _malformed(line))
    last_line = (reply or "").strip().rpartition("\n")[2].strip()
    said = last_line == spec.completion_promise
    if not (signals or said or reply is None):
        fallback = Signal(RESUME, "The last iteration published no event.", target=hat.id)
        signals.append(Signal(hat.default_publishes) if hat.default_publishes else fallback)
    emitted = bool(signals) and signals[-1].topic == spec.completion_promise
    return Harvest(tuple(signals), streak, reply is not None and (said or emitted))


def _parse(text: str, hat: Hat) -> Signal | None:
    try:
        line = msgspec.json.decode(text, type=_Line)
    except (ValueError, RecursionError):
        return None
    payload = "" if line.payload is None else line.payload
    words = payload if isinstance(payload, str) else msgspec.json.encode(payload).decode()
    topic = line.topic.strip()
    return Signal(topic, words[:MAX_PAYLOAD_CHARS], hat.id, line.target) if topic else None


def _malformed(line: str) -> Signal:
    return Signal("event.malformed", f"Use `tiller emit`. This is not an event: {line[:200]}")


def _in_scope(spec: LoopSpec, hat: Hat, signal: Signal) -> Signal:
    free = not spec.enforce_hat_scope or hat.id == COORDINATOR
    allowed = (*hat.publishes, spec.completion_promise)
    if free or any(matches(pattern, signal.topic) for pattern in allowed):
        return signal
    return Signal(f"{hat.id}.scope_violation", f"{hat.name} may not publish {signal.topic}.")


def has_news(loop: LoopState, hat: Hat, signals: Sequence[Signal]) -> bool:
    """Neither Tiller's own remarks nor a claim of completion are progress."""
    own = (each for each in signals if each.source or each.topic == hat.default_publishes)
    return any(loop.is_news(each) for each in own if each.topic != loop.spec.completion_promise)


def objection(loop: LoopState, signals: Sequence[Signal], todos: Sequence[Todo]) -> str | None:
    """Why the loop is not complete, leaving its check aside."""
    seen = loop.required_seen | {signal.topic.casefold() for signal in signals}
    if missing := [topic for topic in loop.spec.required_events if topic.casefold() not in seen]:
        return f"these events have yet to be published: {', '.join(missing)}."
    if left := [todo.content for todo in todos if todo.status != "completed"]:
        return f"these tasks are open: {'; '.join(left)}."
    return "the user has given new guidance." if loop.guidance else None


def budget_spent(loop: LoopState, now_ms: int) -> LoopOutcome | None:
    spec = loop.spec
    if now_ms >= loop.deadline_ms:
        return out_of_time(spec)
    if spec.max_cost_usd is not None and (loop.cost or 0) >= spec.max_cost_usd:
        message = f"Stopped at the cost limit of ${spec.max_cost_usd:g}. --max-cost raises it."
        return LoopOutcome("error", message, LIMIT)
    return None


def out_of_time(spec: LoopSpec) -> LoopOutcome:
    limit = f"{spec.max_runtime_seconds:g} s"
    message = f"Stopped at the time limit of {limit}. --max-runtime raises it."
    return LoopOutcome("error", message, LIMIT)


def verdict(loop: LoopState, now_ms: int) -> LoopOutcome | None:
    """Asked between iterations."""
    if loop.completed:
        return LoopOutcome("completed", "The objective is met.", 0)
    if trouble := _trouble(loop):
        return LoopOutcome("error", f"Stopped: {trouble}", FAILED)
    if loop.iteration >= (most := loop.spec.max_iterations):
        limit = f"{most} iteration{'s' * (most != 1)}"
        message = f"Stopped at the limit of {limit}. --max-iterations raises it."
        return LoopOutcome("max_iterations", message, LIMIT)
    return budget_spent(loop, now_ms)


def _trouble(loop: LoopState) -> str | None:
    streaks = loop.streaks
    if streaks.failures >= loop.spec.max_consecutive_failures:
        several = f"{streaks.failures} iterations in a row failed. The last:"
        return (
            f"{several if streaks.failures > 1 else 'an iteration failed.'} {loop.rows[-1].summary}"
        )
    if streaks.malformed >= MAX_REPEATS:
        return f"{streaks.malformed} events in a row were malformed."
    if streaks.identical >= MAX_REPEATS and streaks.last_signal:
        topic = streaks.last_signal.topic
        return f"the same event, {topic}, was published {streaks.identical} times in a row."
    if streaks.unchanged >= MAX_UNCHANGED and not streaks.failures:
        idle = f"{streaks.unchanged} iterations changed no file, task or note"
        return f"no progress. {idle}, and published nothing new."
    return None
