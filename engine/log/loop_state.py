"""The latest loop of a session, folded from its entries. Its size does not grow with the loop."""

import zlib
from collections import Counter

from msgspec import Struct, field
from msgspec.structs import replace

from engine.protocol import entries as e
from engine.protocol.items import QueuedMessage, Todo
from engine.protocol.loop import ROWS_IN_VIEW, IterationRow, LoopOutcome, LoopSpec, Signal

_SIGNALS_REMEMBERED = 100


class OpenIteration(Struct):
    began: e.IterationBegan
    todos: tuple[Todo, ...]  # as it found them
    elapsed_before_ms: int
    snapshots: list[e.FilesSaved] = field(default_factory=list)


class Streaks(Struct):
    """How many in a row."""

    failures: int = 0
    unchanged: int = 0
    malformed: int = 0
    identical: int = 0
    last_signal: Signal | None = None


class LoopState(Struct):
    id: str
    spec: LoopSpec
    started_at_ms: int
    clock_ms: int  # `elapsed_ms` counts up to this moment
    elapsed_ms: int = 0
    cost: float | None = None
    rows: tuple[IterationRow, ...] = ()
    open: OpenIteration | None = None
    pending: tuple[Signal, ...] = ()
    guidance: dict[str, QueuedMessage] = field(default_factory=dict)  # for the next prompt
    next_hat: str | None = None
    activations: Counter[str] = field(default_factory=Counter)
    required_seen: set[str] = field(default_factory=set)
    published: tuple[int, ...] = ()  # digests of the latest signals
    streaks: Streaks = field(default_factory=Streaks)
    completed: bool = False
    outcome: LoopOutcome | None = None

    @property
    def iteration(self) -> int:
        return self.rows[-1].number if self.rows else 0

    @property
    def deadline_ms(self) -> int:
        return self.clock_ms + int(self.spec.max_runtime_seconds * 1000) - self.elapsed_ms

    def is_news(self, signal: Signal) -> bool:
        return _digest(signal) not in self.published

    def iteration_ms(self, now_ms: int) -> int:
        before = self.open.elapsed_before_ms if self.open else 0
        return self.elapsed_ms + max(now_ms - self.clock_ms, 0) - before


def _digest(signal: Signal) -> int:
    return zlib.crc32(f"{signal.topic.casefold()} {signal.payload}".encode(errors="replace"))


def fold(loop: LoopState | None, entry: e.Entry, todos: tuple[Todo, ...]) -> LoopState | None:
    payload = entry.payload
    if isinstance(payload, e.LoopStarted):
        first = (Signal(payload.spec.starting_event),)
        return LoopState(entry.id, payload.spec, entry.ts_ms, entry.ts_ms, pending=first)
    if loop is None or isinstance(payload, e.HeaderWritten):  # A fork leaves the loop behind.
        return None
    if isinstance(payload, e.LoopContinued):
        _go_on(loop, payload.spec, entry.ts_ms)
    elif isinstance(payload, e.HatChosen):
        loop.next_hat = payload.hat
    elif loop.outcome and isinstance(payload, e.LoopGuided):
        _note(loop, payload, todos)
    elif not loop.outcome and _note(loop, payload, todos):
        if not (isinstance(payload, e.LoopStopped) and payload.crashed):
            loop.elapsed_ms += max(entry.ts_ms - loop.clock_ms, 0)
            loop.clock_ms = entry.ts_ms
        if loop.open and isinstance(payload, e.IterationBegan):
            loop.open.elapsed_before_ms = loop.open.elapsed_before_ms or loop.elapsed_ms
        if loop.open and loop.outcome:
            _edit_row(loop, status="interrupted", duration_ms=loop.iteration_ms(loop.clock_ms))
    return loop


def _note(loop: LoopState, payload: e.Payload, todos: tuple[Todo, ...]) -> bool:
    """False for an entry that is not the loop's work."""
    match payload:
        case e.IterationBegan():
            _begin(loop, payload, todos)
        case e.IterationEnded():
            _end(loop, payload)
        case e.LoopGuided(message) if message.text:
            loop.guidance[message.id] = message
        case e.LoopGuided(message):
            loop.guidance.pop(message.id, None)
        case e.LoopStopped(outcome):
            loop.outcome = outcome
        case e.FilesSaved() if loop.open:
            loop.open.snapshots.append(payload)
        case e.UsageCounted(usage, cost) if loop.open:
            row = loop.rows[-1]
            _edit_row(loop, usage=row.usage + usage, cost=_plus(row.cost, cost))
            loop.cost = _plus(loop.cost, cost)
        case _:
            return False
    return True


def _plus(total: float | None, cost: float | None) -> float | None:
    return total if cost is None else (total or 0) + cost


def _edit_row(loop: LoopState, **changes: object) -> None:
    loop.rows = (*loop.rows[:-1], replace(loop.rows[-1], **changes))


def _go_on(loop: LoopState, spec: LoopSpec, now_ms: int) -> None:
    if loop.outcome and loop.outcome.reason == "error":
        loop.streaks = Streaks()
    loop.spec, loop.outcome, loop.clock_ms = spec, None, now_ms
    if loop.open:
        _edit_row(loop, status="running", duration_ms=0)


def _begin(loop: LoopState, began: e.IterationBegan, todos: tuple[Todo, ...]) -> None:
    if loop.open:  # The same iteration, in a new session because its own was lost.
        loop.open.began = began
        _edit_row(loop, session_id=began.row.session_id)
        return
    loop.rows = (*loop.rows[1 - ROWS_IN_VIEW :], began.row)
    loop.open = OpenIteration(began, todos, 0)
    loop.pending, loop.guidance, loop.next_hat = began.waiting, {}, None
    loop.activations[began.row.hat] += 1


def _end(loop: LoopState, ended: e.IterationEnded) -> None:
    if not loop.open:
        return
    streaks, began, failed = loop.streaks, loop.open.began, ended.row.status == "failed"
    loop.rows, loop.open, loop.completed = (*loop.rows[:-1], ended.row), None, ended.completed
    if failed:  # The next iteration tries again with what this one was given.
        loop.pending = (*began.signals, *loop.pending)
        loop.guidance = {each.id: each for each in began.guidance} | loop.guidance
        loop.activations[began.row.hat] -= 1
    streaks.failures = streaks.failures + 1 if failed else 0
    streaks.unchanged = 0 if ended.progressed else streaks.unchanged + 1
    streaks.malformed = ended.malformed_streak
    loop.published = (*loop.published, *map(_digest, ended.signals))[-_SIGNALS_REMEMBERED:]
    for signal in ended.signals:
        if (topic := signal.topic.casefold()) in map(str.casefold, loop.spec.required_events):
            loop.required_seen.add(topic)
        if signal.topic != loop.spec.completion_promise:
            loop.pending = (*loop.pending, signal)
            repeated = signal.source and signal == streaks.last_signal
            streaks.identical = streaks.identical + 1 if repeated else 1
            streaks.last_signal = signal
