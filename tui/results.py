"""A tool's result as the user reads it, without what is there only for the model."""

import re

from engine.protocol.items import ToolResult
from engine.text import plural, status_in_words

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
_STATES = {"active": "", "stopped": "", "timeout": "[still running]"}

# What the model is told of the user and of jobs, at the start or in a last line.
_FOR_PEOPLE = (
    (re.compile(r"\AThe user denied this call(?:\.\Z|: )"), ""),
    (re.compile(r"\A(?:Cancelled: t|T)he user dismissed the .*\Z"), "You dismissed it."),
    (re.compile(r"\ACancelled(?:: this call was not run| while it was running)\.\n?"), ""),
    (re.compile(r"\A(Tiller stopped while this ran).*"), r"\1."),
    (re.compile(r"\ANot run: the user sent a message first\..*"), "You sent a message first."),
    (re.compile(r"(?m)^\[The user (?=sent it to the background)"), "[You "),
    (re.compile(r"\A(Denied by the rule .*) Do not try to get around it\."), r"\1"),
    (re.compile(r" If it is needed, use bash with \w+: true, which asks the user\.(?=\])"), ""),
    (
        re.compile(r" as job (\d+)\. You will be told when it ends\. With .* stops it\."),
        r" as job \1. /jobs \1 shows its output.",
    ),
)


def output_of(tool: str, content: str) -> str:
    for told, shown in _FOR_PEOPLE:
        content = told.sub(shown, content)
    if tool.startswith("subagent"):
        return re.sub(r"\A\w+ (?=is running)", "It ", _HANDLE.sub("", content))
    if tool.startswith("shell_"):
        return _JOB_STATE.sub(lambda m: _STATES.get(m[1], f"[{status_in_words(m[1])}]"), content)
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
