"""Other agents' calls as Tiller's, so that they are drawn alike and teach the model its tools."""

import re
import shlex
from typing import Any

from engine.imports.records import Damaged, Record
from engine.protocol.items import ToolUseBlock
from engine.tools.arguments import Schema

# Tiller's tool, the arguments that are kept, of which it needs the first, and its other names.
_TOOLS = (
    (
        "bash",
        "command working_directory background",
        "shell exec_command shell_command local_shell run_shell_command",
    ),
    ("read", "path offset limit", "read_file view_image"),
    ("edit", "path old_string new_string replace_all edits", "replace multiedit"),
    ("write", "path content", "write_file"),
    ("apply_patch", "input", "patch"),
    ("glob", "pattern path", "find"),
    ("grep", "pattern path glob ignore_case literal context", "grep_search search_file_content"),
    ("web_fetch", "url", "webfetch"),
    ("todo_write", "todos", "todowrite write_todos update_plan"),
    ("subagent", "task agent", "agent task"),
)
_BY_NAME = {name: row for row in _TOOLS for name in (row[0], *row[2].split())}
_ALIASES = {"patchText": "input", "patch": "input", "plan": "todos"}
_STATUSES = ("pending", "in_progress", "completed")
_DEEPEST = 50


def call(id: str, name: str, arguments: object) -> ToolUseBlock:
    """A tool that Tiller lacks keeps its name and arguments."""
    given = _as_object(arguments)
    if _too_deep(given, _DEEPEST):
        raise Damaged
    if row := _BY_NAME.get(name.lower()):
        tool, names = row[0], row[1].split()
        fitted = _fitted(given, names)
        if names[0] in fitted:
            return ToolUseBlock(id, tool, _adjusted(fitted))
    return ToolUseBlock(id, name or "unnamed", given)


def hunks_of(path: str, unified: str) -> str:
    """The diff, under the heading that Tiller's own have."""
    start = re.search(r"(?m)^@@ ", unified)
    return f"--- a/{path}\n+++ b/{path}\n{unified[start.start() :].rstrip()}\n" if start else ""


def _as_object(arguments: object) -> dict[str, Any]:
    if isinstance(arguments, str):
        try:
            return Record.parse(arguments).fields
        except Damaged:
            return {"input": arguments}
    return Record(arguments or {}).fields


def _too_deep(value: object, levels: int) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(not levels or _too_deep(each, levels - 1) for each in inside)


def _fitted(given: dict[str, Any], names: list[str]) -> dict[str, Any]:
    aliases = {theirs: ours for theirs, ours in _ALIASES.items() if ours in names}
    fitted = Schema({"properties": {name: {} for name in names}}).fitted(given, aliases)
    return {n: fitted[n] for n in names if fitted.get(n) is not None and fitted[n] is not False}


def _adjusted(given: dict[str, Any]) -> dict[str, Any]:
    match given:
        case {"command": [_, "-c" | "-lc", str(line)]}:
            return given | {"command": line}
        case {"command": list(words)}:
            return given | {"command": shlex.join(map(str, words))}
        case {"edits": [dict(only)], **rest}:
            return rest | _fitted(only, ["old_string", "new_string", "replace_all"])
        case {"todos": list(todos)}:
            return {"todos": [_todo(Record(each)) for each in todos]}
    return given


def _todo(todo: Record) -> dict[str, str]:
    status = todo.text("status")
    return {
        "content": todo.text("content") or todo.text("step") or todo.text("description"),
        "status": status if status in _STATUSES else "completed",  # cancelled, so not to be done
    }
