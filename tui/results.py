"""A tool's result as the user reads it, without what is there only for the model."""

import re

from engine.protocol.items import ToolResult
from engine.text import plural

# The reader wants to know only that these ran.
LOOKING = ("read", "glob", "grep")
QUIET = (
    *LOOKING,
    "code_lookup",
    "todo_write",
    "tool_search",
    "search_history",
    "load_skill",
    "subagent_steer",
)

_NOTE = re.compile(r"\[.*\]")
_PART = re.compile(r"(?m)^\[(Lines|Cells) (\d+)-(\d+) of (\d*).*\]$")
_NUMBERED = re.compile(r"(?m)^\d+\t")
_MATCH = re.compile(r"(?m)^(?:[^:\n]+:)?\d+:")
_CONTEXT = re.compile(r"(?:\S+-)?\d+-")
_TOTAL = re.compile(r"(?m)^\[(?:\d+ shown, of )?(\d+) lines? in (\d+) files?\.")
_NEWEST = re.compile(r"(?m)^\[The newest \d+ of (\d+) files")
_HANDLE = re.compile(r"\A(?:\[\w+; handle_id: \S+\]\n?|(?:Resumed\. )?handle_id: \S+\Z)")
_JOB_STATE = re.compile(r"(?m)^\[session_id \d+: (.*)\]\Z")
_STATES = {"running": "", "timeout": "[still running]"}


def output_of(tool: str, content: str) -> str:
    if tool.startswith("subagent"):
        return re.sub(r"\A\w+ (?=is running)", "It ", _HANDLE.sub("", content))
    if tool.startswith("shell_"):
        return _JOB_STATE.sub(lambda state: _STATES.get(state[1], f"[{state[1]}]"), content)
    return content


def measure(tool: str, result: ToolResult) -> str:
    """How much a read or a search found, such as "lines 1-40 of 90". Empty for other calls."""
    if tool not in LOOKING or result.is_error or result.images or result.attachments:
        return ""
    text = result.content
    count = sum(not _NOTE.fullmatch(line) for line in text.splitlines())
    if tool == "read":
        if part := _PART.search(text):
            return f"{part[1].lower()} {part[2]}-{part[3]}" + (part[4] and f" of {part[4]}")
        if text.startswith("(empty "):
            return "empty"
        if numbered := len(_NUMBERED.findall(text)):
            return plural(numbered, "line")
        return plural(count, "line") if result.seen else plural(count, "item")
    if text.startswith(("No matches.", "No files match.")):
        return "nothing found"
    if total := _TOTAL.search(text):
        return f"{plural(int(total[1]), 'line')} in {plural(int(total[2]), 'file')}"
    if newest := _NEWEST.search(text):
        return plural(int(newest[1]), "file")
    matches = sum(bool(_MATCH.match(row)) and not _CONTEXT.match(row) for row in text.split("\n"))
    return plural(matches, "line") if tool == "grep" and matches else plural(count, "file")
