"""Tool calls as hooks written for Claude Code expect them, and back."""

import os
import re
from typing import Any

from engine.extensions.claude.names import claude_names
from engine.tools.workspace import Workspace

_SUBAGENT = {"task": "prompt", "agent": "subagent_type"}
_RENAMED = {
    "read": {"path": "file_path"},
    "write": {"path": "file_path"},
    "edit": {"path": "file_path"},
    "code_lookup": {"path": "filePath"},
    "bash": {"background": "run_in_background"},
    "shell_send": {"input": "command"},
    "subagent": _SUBAGENT,
    "subagent_start": _SUBAGENT,
}
_PATH_TOOLS = ("read", "write", "edit", "glob", "grep", "code_lookup")
NOTIFICATION_TYPES = {"blocked": "permission_prompt", "idle": "idle_prompt"}


def matches(matcher: str | None, subject: str) -> bool:
    """Plain names between `|` or commas match exactly; anything else is a regular expression."""
    if matcher is None:
        return True
    names = claude_names(subject)
    if re.fullmatch(r"[\w\s|,-]+", matcher):
        listed = re.findall(r"[\w-]+", matcher.lower())
        return any(name.lower() in listed for name in names)
    return any(re.search(matcher, name) for name in names)


def call_fields(tool: str, given: dict[str, Any], workspace: Workspace) -> dict[str, Any]:
    fields = dict(given)
    if tool in _PATH_TOOLS and isinstance(path := fields.get("path"), str):
        fields["path"] = os.path.normpath(workspace.locate(path))
    if tool == "bash" and isinstance(fields.get("timeout"), int | float):
        fields["timeout"] *= 1000
    for ours, theirs in _RENAMED.get(tool, {}).items():
        # What the tool will use must win over a look-alike field from the model.
        if ours in fields:
            fields[theirs] = fields.pop(ours)
    return {"tool_name": claude_names(tool)[0], "tool_input": fields}


def updated_input(tool: str, given: dict[str, Any], update: dict[str, Any]) -> dict[str, Any]:
    ours = {theirs: name for name, theirs in _RENAMED.get(tool, {}).items()}
    fields = {ours.get(name, name): value for name, value in update.items()}
    if tool == "bash" and isinstance(fields.get("timeout"), int | float):
        fields["timeout"] /= 1000
    return given | fields


def tool_response(tool_input: dict[str, Any], content: str) -> dict[str, Any]:
    if "file_path" in tool_input:
        return {"filePath": tool_input["file_path"], "success": True, "content": content}
    return {"stdout": content, "stderr": "", "interrupted": False, "success": True}
