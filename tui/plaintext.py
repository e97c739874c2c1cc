"""Outside text made safe to show in a terminal."""

import json
import re
from collections.abc import Mapping

from engine.text import UNSAFE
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
)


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
    """The start of an outside event, such as a job's end."""
    lines = text.strip().splitlines()
    shown = [line[:400] for line in lines[:_OUTSIDE_LINES]]
    if hidden := len(lines) - len(shown):
        shown.append(f"and {hidden:,} more line{'s' * (hidden > 1)}")
    return f"From {one_line(source, 60)}: " + "\n".join(shown)


def call_subject(input: object) -> str:
    """The command, path or pattern that a tool call acts on, in full and not yet made safe."""
    if not isinstance(input, Mapping):
        return str(input or "")
    if files := _PATCHED_FILE.findall(str(input.get("input") or input.get("patch"))):
        return ", ".join(dict.fromkeys(files))
    if input.keys() == {"name", "arguments"}:  # a tool that was found by a search
        return f"{tool_title(str(input['name']))} {call_subject(input['arguments'])}".rstrip()
    for key in _SUBJECT_KEYS:
        if (value := input.get(key)) and isinstance(value, str):
            folder = input.get("path" if key == "pattern" else "working_directory")
            return f"{value} in {folder}" if folder else value
    if any(key in input for key in ("todos", "questions", "plan")):
        return ""
    return json.dumps(input, ensure_ascii=False, default=str) if input else ""


def describe_call(name: str, input: object) -> str:
    """A tool call on one line, such as "Bash pytest -q"."""
    return one_line(f"{tool_title(name)} {visible(call_subject(input))}")
