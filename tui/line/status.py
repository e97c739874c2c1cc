"""What the full screen keeps in view, told as a line whenever it changes."""

import re
import time
from collections.abc import Callable, Sequence

from engine.protocol.items import Todo
from engine.protocol.views import Conversation, Progress, SubagentRow
from tui.commands import agents
from tui.commands.turns import MODE_SUMMARIES
from tui.plaintext import one_line

QUEUE_KINDS = {"steer": "steer", "follow_up": "follow-up"}
_PROGRESS_EVERY = 10  # seconds
_TODO_STATES = {"pending": "to do", "in_progress": "doing", "completed": "done"}


class LineStatus:
    def __init__(self, write: Callable[[str], None], send_key: Callable[[], str]) -> None:
        self._write, self._send_key = write, send_key
        self._before = Conversation(session_id="", cwd="")
        self._subagents: dict[str, str] = {}
        self._stage, self._told_at = "", 0.0

    def show(self, now: Conversation) -> None:
        before, self._before = self._before, now
        if now.view.mode != before.view.mode:
            self._write(f"Mode: {now.view.mode}, which {MODE_SUMMARIES[now.view.mode]}.")
        if now.name and now.name != before.name:
            self._write(f"Session: {one_line(now.name)}")
        if now.confined is False and before.confined is not False:
            self._write("Commands run unconfined: there is no sandbox. tiller doctor says why.")
        if now.jobs != before.jobs:
            some = f"Jobs in the background: {now.jobs}. /jobs lists them."
            self._write(some if now.jobs else "No job runs in the background now.")
        if now.todos and now.todos != before.todos:
            self._write(todo_list(now.todos))
        known = {(each.id, each.kind, each.text) for each in before.queue}
        for each in now.queue:
            if (each.id, each.kind, each.text) not in known:
                self._write(f"Queued {QUEUE_KINDS[each.kind]}: {one_line(each.text)}")
        if _steers(now, urgent=False) - _steers(before, urgent=False):
            self._write(f"{self._send_key()} again steers now, skipping calls not begun.")
        if _steers(now, urgent=True) - _steers(before, urgent=True):
            self._write("Steering now: calls not begun are skipped.")

    def show_subagents(self, rows: Sequence[SubagentRow]) -> None:
        before, self._subagents = self._subagents, {row.handle_id: row.status for row in rows}
        for row in rows:
            if row.status != before.get(row.handle_id):
                spent = "" if row.status == "running" else f" ({agents.spent(row)})"
                self._write(f"{agents.name(row)} - {row.status}{spent}")

    def show_progress(self, progress: Progress) -> None:
        stage, now = re.sub(r"[\d.,]", "", progress.text), time.monotonic()
        if progress.text and (stage != self._stage or now - self._told_at >= _PROGRESS_EVERY):
            share = f" {(progress.done or 0) / progress.total:.0%}" if progress.total else ""
            self._write(f"{progress.text}{share}")
            self._told_at = now
        self._stage = stage


def _steers(conversation: Conversation, *, urgent: bool) -> set[str]:
    return {each.id for each in conversation.queue if (each.kind, each.urgent) == ("steer", urgent)}


def todo_list(todos: Sequence[Todo]) -> str:
    rows = [f"  {_TODO_STATES[todo.status]}: {one_line(todo.content)}" for todo in todos]
    return "\n".join(["Todos:", *rows]) if rows else "There are no todos yet."
