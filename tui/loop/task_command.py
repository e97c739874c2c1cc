"""The loop's tasks, which its todo list shows."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import get_args

from msgspec.structs import replace

from engine.errors import TillerError
from engine.loop.tasks import Status, Task, editing, new_id
from engine.surrogates import encode_json, well_formed

_MOVES: dict[str, Status] = {
    "start": "in_progress",
    "close": "closed",
    "fail": "failed",
    "reopen": "open",
}
_STATUSES = get_args(Status)


def add_actions(action: Callable[..., ArgumentParser]) -> None:
    for name, job in (("add", "a new task"), ("ensure", "the task with this key, new if need be")):
        add = action(name, help=job).add_argument
        add("title", type=well_formed)
        add("--key", type=well_formed, required=name == "ensure")
        add("-p", "--priority", type=int, help="1 comes first; the default is 3")
        add("-d", "--description", type=well_formed)
        add("--blocked-by", metavar="IDS", help="those to close first, with commas between")
    add = action("list", help="those that are not over").add_argument
    add("-s", "--status", type=lambda text: text.lower().replace("-", "_"), choices=_STATUSES)
    add("-a", "--all", action="store_true", help="closed and failed ones too")
    add("-l", "--limit", type=int)
    action("ready", help="open ones that nothing blocks").add_argument(
        "-a", "--all", action="store_true", help="accepted; a loop has only its own"
    )
    for name in ("show", *_MOVES):
        job = f"make one {_MOVES[name]}" if name in _MOVES else "all about one"
        action(name, help=job).add_argument("id", help="or its key")


def obey(flags: Namespace, path: str) -> str:
    with editing(path) as tasks:
        if flags.action in ("list", "ready"):
            return _shown(_chosen(flags, tasks), flags.format)
        task = _made(flags, tasks) if "title" in flags else _find(flags.id, tasks)
        tasks[task.id] = task = replace(task, status=_MOVES.get(flags.action, task.status))
    return _shown(task, flags.format)


def _chosen(flags: Namespace, tasks: dict[str, Task]) -> list[Task]:
    ordered = sorted(tasks.values(), key=lambda t: (_STATUSES.index(t.status), t.priority))
    if flags.action == "ready":
        return [task for task in ordered if task.is_ready(tasks)]
    wanted = [flags.status] if flags.status else _STATUSES if flags.all else _STATUSES[:2]
    return [task for task in ordered if task.status in wanted][: flags.limit]


def _made(flags: Namespace, tasks: dict[str, Task]) -> Task:
    if not (title := " ".join(flags.title.split())):
        raise TillerError("A task needs a title.")
    same = (task for task in tasks.values() if flags.key and task.key == flags.key)
    fresh = next(id for id in iter(lambda: new_id("task"), "") if id not in tasks)
    task = next(same, Task(id=fresh, title=title, key=flags.key))
    given = {name: getattr(flags, name) for name in ("priority", "description")}
    if flags.blocked_by is not None:
        names = flags.blocked_by.replace(",", " ").split()
        given["blocked_by"] = tuple(_find(name, tasks).id for name in names)
    return replace(task, title=title, **{k: v for k, v in given.items() if v is not None})


def _find(name: str, tasks: dict[str, Task]) -> Task:
    for task in tasks.values():
        if name.strip().lower() in (task.id, (task.key or task.id).lower()):
            return task
    raise TillerError(f"There is no task {name!r}. `tiller tools task list --all` shows them.")


def _shown(found: Task | list[Task], format: str | None) -> str:
    tasks = found if isinstance(found, list) else [found]
    if format == "json":
        return encode_json(found).decode()
    if format == "quiet":
        return "\n".join(task.id for task in tasks)
    return "\n".join(map(_describe, tasks)) or "No tasks."


def _describe(task: Task) -> str:
    facts = [task.status, f"priority {task.priority}"]
    facts += [f"key {task.key}"] * bool(task.key)
    facts += [f"after {' and '.join(task.blocked_by)}"] * bool(task.blocked_by)
    text = f"{task.id} ({', '.join(facts)}): {task.title}\n{task.description or ''}"
    return text.strip().replace("\n", "\n  ")
