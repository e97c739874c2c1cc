"""From the session's events to those of the loop RPC."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from engine.log.store import now_ms
from engine.loop.tasks import id_of
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import AssistantItem, Todo
from engine.protocol.loop import COORDINATOR, IterationRow, LoopView
from engine.surrogates import encode_json

Json = dict[str, Any]

_STATUSES = {"pending": "open", "in_progress": "in_progress", "completed": "closed"}


def tasks_of(todos: Sequence[Todo]) -> list[Json]:
    """A plain todo has no id of its own, and keeps its words when the list is rewritten."""
    return [
        {
            "id": id_of(todo) or f"task-{hashlib.sha256(todo.content.encode()).hexdigest()[:8]}",
            "title": todo.content,
            "status": _STATUSES[todo.status],
        }
        for todo in todos
    ]


def task_counts(todos: Sequence[Todo]) -> Json:
    closed = sum(todo.status == "completed" for todo in todos)
    ready = sum(todo.status == "pending" for todo in todos)
    return {"total": len(todos), "open": len(todos) - closed, "closed": closed, "ready": ready}


def present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


class Translator:
    def __init__(self) -> None:
        self._iteration, self._max_iterations, self._hat = 0, 0, COORDINATOR
        self._cwd = ""
        self._todos: Sequence[Todo] = ()
        self._started: dict[str, int] = {}

    def translate(self, event: ev.Event) -> Iterator[tuple[str, Json]]:
        match event:
            case ev.Attached(_, snapshot):
                self._cwd, self._todos = snapshot.meta.cwd, snapshot.conversation.todos
            case ev.LoopRunning(objective, loop):
                yield "loop_started", self._started_loop(objective, loop)
            case ev.IterationRunning(row):
                yield from self._begin(row)
            case ev.Stream(payload):
                yield from self._stream(payload)
            case ev.ConversationChanged(digest) if digest.todos != self._todos:
                yield from self._tasks(digest.todos)
            case ev.PromptRaised(request):
                fields = {"request_id": request.id, **msgspec.to_builtins(request)}
                payload_text = encode_json(present(**fields)).decode()
                yield "orchestration_event", {"topic": "ui.request", "payload": payload_text}
            case ev.SignalPublished(signal):
                yield "orchestration_event", present(**msgspec.structs.asdict(signal))
            case ev.IterationOver(row, error):
                if error:
                    yield _error(row.number, "iteration_failed", error, recoverable=True)
                yield "iteration_end", _ended(row)
            case ev.LoopOver(loop):
                yield from _terminated(loop)

    def _started_loop(self, objective: str, loop: LoopView) -> Json:
        self._max_iterations = loop.max_iterations
        self._hat = loop.iterations[-1].hat if loop.iterations else COORDINATOR
        return {
            "prompt": objective,
            "max_iterations": loop.max_iterations,
            "backend": loop.backend,
            "workspace_root": self._cwd,
            "started_at": loop.started_at_ms,
        }

    def _begin(self, row: IterationRow) -> Iterator[tuple[str, Json]]:
        if row.hat != self._hat:
            change = {"from_hat": self._hat, "to_hat": row.hat, "to_hat_display": row.hat_name}
            reason = row.trigger or "set_hat"
            yield "hat_changed", {"iteration": row.number, **change, "reason": reason}
        self._iteration, self._hat, self._started = row.number, row.hat, {}
        fields = {
            "iteration": row.number,
            "max_iterations": self._max_iterations,
            "hat": row.hat,
            "hat_display": row.hat_name,
            "backend": row.backend,
            "started_at": row.started_at_ms,
        }
        yield "iteration_start", fields

    def _stream(self, payload: stream.StreamPayload) -> Iterator[tuple[str, Json]]:
        here = {"iteration": self._iteration}
        match payload:
            case stream.Text(text):
                yield "text_delta", {**here, "delta": text}
            # Calls are announced from the reply, so that one which is denied has a start too.
            case stream.MessageHistory(items=items):
                for call in (c for i in items if isinstance(i, AssistantItem) for c in i.calls):
                    self._started[call.id] = now_ms()
                    about = {"tool_name": call.name, "tool_call_id": call.id, "input": call.input}
                    yield "tool_call_start", {**here, **about}
            case stream.ToolResultReady(result):
                now = now_ms()
                fields = {
                    "tool_call_id": result.tool_use_id,
                    "output": result.content,
                    "is_error": result.is_error,
                    "duration_ms": now - self._started.pop(result.tool_use_id, now),
                }
                yield "tool_call_end", {**here, **fields}
            case stream.Retrying(reason=reason):
                yield _error(self._iteration, "retrying", reason, recoverable=True)

    def _tasks(self, todos: Sequence[Todo]) -> Iterator[tuple[str, Json]]:
        before = {task["id"]: task["status"] for task in tasks_of(self._todos)}
        self._todos = todos
        for task in tasks_of(todos):
            if (old := before.get(task["id"], "none")) != task["status"]:
                change = {"from_status": old, "to_status": task["status"], "title": task["title"]}
                yield "task_status_changed", {"task_id": task["id"], **change}
        yield "task_counts_updated", task_counts(todos)


def _error(iteration: int, code: str, message: str, *, recoverable: bool) -> tuple[str, Json]:
    fields = {"iteration": iteration, "code": code, "message": message, "recoverable": recoverable}
    return "error", fields


def _ended(row: IterationRow) -> Json:
    return {
        "iteration": row.number,
        "duration_ms": row.duration_ms,
        "cost_usd": row.cost or 0.0,
        "input_tokens": row.usage.input_tokens,
        "output_tokens": row.usage.output_tokens,
        "cache_read_tokens": row.usage.cache_read_input_tokens,
        "cache_write_tokens": row.usage.cache_creation_input_tokens,
        "context_window": row.context_window,
        "context_tokens": row.context_tokens,
        "loop_complete_triggered": row.claimed_completion,
    }


def _terminated(loop: LoopView) -> Iterator[tuple[str, Json]]:
    assert loop.outcome
    if loop.outcome.reason == "error":
        yield _error(0, "loop_stopped", loop.outcome.message, recoverable=False)
    fields = {
        "reason": loop.outcome.reason,
        "total_iterations": loop.iteration,
        "duration_ms": loop.elapsed_ms,
        "total_cost_usd": loop.cost or 0.0,
        "terminated_at": now_ms(),
    }
    yield "loop_terminated", fields
