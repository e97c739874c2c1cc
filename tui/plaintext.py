"""Outside text made safe to show in a terminal."""

import re
from collections.abc import Mapping
from math import ceil

from engine.protocol.items import LAST_OUTPUT
from engine.text import UNSAFE, duration, plural, status_in_words
from engine.text import one_line as one_line
from engine.text import printable as printable

_ADDED_TOOL = re.compile(r"(?:mcp|plugin)__(.+?)__(.+)")
_OUTSIDE_LINES = 8

_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Delete|Update) File: ([^\r\n]+)", re.M)
# The argument that says what a call is about, most telling first.
_SUBJECT_KEYS = (
    "command",
    "cmd",
    "pattern",
    "path",
    "file_path",
    "url",
    "query",
    "description",
    "name",
    "prompt",
    "task",
    "skill",
    "message",
    "note",
    "replaces",
)
_TITLES = {
    "apply_patch": "Patch",
    "ask_user": "Question",
    "glob": "Find files",
    "grep": "Search",
    "load_skill": "Skill",
    "shell_end": "Stop job",
    "shell_start": "Open a shell",
    "subagent_collect": "Wait for a subagent",
    "subagent_resume": "Resume a subagent",
    "subagent_start": "Start a subagent",
    "subagent_status": "Check on a subagent",
    "subagent_steer": "Steer a subagent",
    "todo_write": "Todos",
    "tool_search": "Find tools",
    "web_fetch": "Fetch",
}


def visible(text: str) -> str:
    """Spell out what `printable` drops, for text that the user is asked to approve."""
    return UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def tool_title(name: str) -> str:
    """A tool's name as a heading: `web_fetch` is "Web fetch", and `mcp__git__log` "git: log"."""
    if added := _ADDED_TOOL.fullmatch(name):
        return one_line(f"{added[1]}: {added[2]}", 70)
    words = one_line(name.replace("_", " "), 60)
    return words[:1].upper() + words[1:]


def reminder_title(text: str) -> str:
    return f"Tiller to the model: {one_line(text.lstrip().partition(chr(10))[0])}"


def outside_note(source: str, text: str) -> str:
    """The start of an outside event. Of a job's last output, the end."""
    text = re.sub(r"\ASubagent \w+ ended", "It has ended", text)
    if source == "job":
        text = status_in_words(text).replace(" (shell_send reads it)", "")
    lines = [line[:400] for line in text.strip().splitlines()]
    shown, hidden = lines[:_OUTSIDE_LINES], len(lines) - _OUTSIDE_LINES
    if hidden > 0 and LAST_OUTPUT in shown[:2]:
        shown = [*lines[:2], f"… {plural(hidden, 'earlier line')}", *lines[2 + hidden :]]
    elif hidden > 0:
        shown.append(f"and {plural(hidden, 'more line')}")
    names_itself = source == "job" and text.startswith(("Job ", "Shell "))
    return f"From {one_line(source, 60)}: " * (not names_itself) + "\n".join(shown)


def call_words(name: str, input: object) -> tuple[str, str]:
    """What a tool call does, and to what. The second is in full, and not yet made safe."""
    title = _TITLES.get(name) or tool_title(name)
    if not isinstance(input, Mapping):
        return title, str(input or "")
    if name == "tool_call" and "name" in input:  # a tool that was found by a search
        return call_words(str(input["name"]), input.get("arguments"))
    if name in ("shell_send", "shell_end"):
        job, typed = input.get("session_id", ""), input.get("input") or input.get("chars")
        if typed := str(typed or input.get("command") or ""):
            keys = re.sub(r"[\x01-\x08\x0b-\x1a]", lambda c: f"Ctrl+{ord(c[0]) ^ 64:c}", typed)
            return f"Type into shell {job}".rstrip(), keys.rstrip("\n") or "Enter"
        return f"{_TITLES.get(name, 'Wait for job')} {job}".rstrip(), ""
    if name == "code_lookup":
        what = (str(part) for key in ("name", "path") if (part := input.get(key)))
        return one_line(f"Find {input.get('find') or 'code'}", 30), " in ".join(what)
    if name == "todo_write":
        return title, _progress(input.get("todos") or input.get("plan"))
    return "Start a job" if name == "bash" and input.get("background") else title, _subject(input)


def _subject(input: Mapping[str, object]) -> str:
    if files := _PATCHED_FILE.findall(str(input.get("input") or input.get("patch"))):
        return ", ".join(dict.fromkeys(files))
    for key in _SUBJECT_KEYS:
        if (value := input.get(key)) and isinstance(value, str):
            places = ("path", "glob") if key == "pattern" else ("working_directory",)
            where = [str(place) for each in places if (place := input.get(each)) and place != "."]
            return f"{value} in {', '.join(where)}" if where else value
    return "" if "handle_id" in input or "questions" in input else _in_words(input)


def _in_words(value: object, depth: int = 0) -> str:
    if isinstance(value, Mapping | list) and depth > 3:
        return "…"
    if isinstance(value, Mapping):
        parts = [
            f"{str(key).replace('_', ' ')}: {_in_words(each, depth + 1)}"
            for key, each in value.items()
        ]
    elif isinstance(value, list):
        parts = [_in_words(each, depth + 1) for each in value]
    elif isinstance(value, bool):
        return "yes" if value else "no"
    else:
        return "none" if value is None else str(value)
    return f"({', '.join(parts)})" if depth else ", ".join(parts)


def _progress(todos: object) -> str:
    if not isinstance(todos, list):
        return ""
    done = sum(isinstance(each, Mapping) and each.get("status") == "completed" for each in todos)
    return f"{done} of {len(todos)} done" if todos else "cleared"


def describe_call(name: str, input: object) -> str:
    """A tool call on one line, such as "Bash pytest -q"."""
    lines = visible(" ".join(call_words(name, input))).split("\n")
    return one_line(" ↵ ".join(filter(str.strip, lines)))


def retry_note(attempt: int, of: int, delay: float, reason: str) -> str:
    when = f"in {duration(ceil(delay))}" if delay else "now"
    return f"{sentence(reason)} Retry {attempt} of {of} {when}."


def sentence(text: str) -> str:
    return f"{text.rstrip()}{'' if text.rstrip().endswith(('.', '!', '?', '…')) else '.'}"
