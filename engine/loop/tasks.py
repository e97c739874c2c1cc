"""Tasks as Ralph's presets use them: with ids, keys, priorities and blockers.

Commands append each new version of a task to a file, and the todo list follows that.
"""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from engine.errors import TillerError
from engine.protocol.items import Todo

TASKS_VARIABLE = "TILLER_TASKS"
_ID_IN_TODO = re.compile(r" \[(task-\d+-[0-9a-f]{4})(?:, failed)?\]$")

Status = Literal["in_progress", "open", "closed", "failed"]


class Task(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    title: str
    key: str | None = None
    description: str | None = None
    status: Status = "open"
    priority: int = 3
    blocked_by: tuple[str, ...] = ()

    @property
    def is_over(self) -> bool:
        return self.status in ("closed", "failed")

    def is_ready(self, tasks: Mapping[str, "Task"]) -> bool:
        blockers = (tasks[id] for id in self.blocked_by if id in tasks)
        return self.status == "open" and all(each.status == "closed" for each in blockers)

    def as_todo(self) -> Todo:
        content = f"{self.title} [{self.id}{', failed' * (self.status == 'failed')}]"
        if self.is_over:
            return Todo(content, "completed")
        return Todo(content, "pending" if self.status == "open" else "in_progress")


def new_id(kind: str) -> str:
    """In the form that Ralph gives its tasks and memories."""
    return f"{kind}-{int(time.time())}-{os.urandom(2).hex()}"


def id_of(todo: Todo) -> str | None:
    return found[1] if (found := _ID_IN_TODO.search(todo.content)) else None


def parse_tasks(data: bytes) -> dict[str, Task]:
    """A line that a kill cut short is skipped."""
    tasks = {}
    for line in data.splitlines():
        with contextlib.suppress(ValueError, RecursionError):
            task = msgspec.json.decode(line, type=Task)
            if id_of(task.as_todo()) == task.id:
                tasks[task.id] = task
    return tasks


def with_tasks(todos: Sequence[Todo], tasks: Mapping[str, Task]) -> tuple[Todo, ...]:
    own = (todo for todo in todos if id_of(todo) not in tasks)
    return (*(task.as_todo() for task in tasks.values()), *own)


@contextlib.contextmanager
def editing(path: str) -> Iterator[dict[str, Task]]:
    """What the block changes is saved."""
    try:
        with open(path, "a+b", opener=_unless_a_link) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            before = parse_tasks(file.read())
            yield (tasks := dict(before))
            changed = (task for task in tasks.values() if task != before.get(task.id))
            file.writelines(b"\n" + msgspec.json.encode(task) for task in changed)
    except FileNotFoundError:
        raise TillerError("The loop's folder was deleted. Try again in another call.") from None
    except OSError as error:
        raise TillerError(f"Cannot use {path}: {error.strerror}.") from None


def _unless_a_link(name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW, 0o600)
