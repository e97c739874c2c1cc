"""Claude Code's permission rules."""

import os
import re
from pathlib import Path

from engine.extensions.claude.names import tiller_tools
from engine.extensions.settings import RuleKind, anchored
from engine.tools.permissions.rules import PATTERN_TOOLS

_RULE = re.compile(r"\s*([\w*.:-]+)\s*+(?:\((.*)\))?\s*", re.S)
_PATH_TOOLS = ("read", "write", "edit", "glob", "grep")
IN_BACKGROUND = re.compile(r"\s*bash\(\s*run_in_background:\s*(true|\*)\s*\)\s*", re.I)
_PARAMETER = re.compile(r"(run_in_background|dangerouslyDisableSandbox|model|isolation):")


def translate_rule(text: str, kind: RuleKind, project: Path | None, cwd: Path) -> list[str]:
    """Empty for what Tiller does not have. Malformed text is passed on, to be refused later."""
    if not (parts := _RULE.fullmatch(text)):
        return [text]
    if kind == "allow" and "*" in re.sub(r"(?i)^mcp__[^*]+__.*", "", parts[1]):
        return []  # there, a wildcard allows nothing but the tools of one server
    if parts[1] == "*":
        return [text]
    if kind != "allow" and text.strip().lower() == "notebookedit":  # Here, `edit` does that too.
        return _path_rules("edit", "**/*.ipynb", kind, project, cwd)
    if not (tools := tiller_tools(parts[1])):
        return []
    tool, pattern = tools[0], (parts[2] or "").strip()
    if pattern in ("", "*"):
        return list(tools)
    if _PARAMETER.match(pattern):
        return []
    if tool in _PATH_TOOLS:
        return _path_rules(tool, pattern, kind, project, cwd)
    if tool == "bash":
        return [f"bash({re.sub(r' ?:[*]$', ' *', pattern)})"]
    if tool == "load_skill":
        pattern = re.sub(r"[ :][*]$", "", pattern)  # its arguments
    subject = pattern.removeprefix("domain:").strip().lower()
    return [f"{tool}({subject})" for tool in tools if tool in PATTERN_TOOLS]


def _path_rules(
    tool: str, pattern: str, kind: RuleKind, project: Path | None, cwd: Path
) -> list[str]:
    """There, `//x` is absolute and `/x` starts at the project, or at `~/.claude` for the user."""
    if pattern.startswith("//"):
        return [f"{tool}({pattern[1:]})"]
    if pattern.startswith("/"):
        start = os.path.relpath(project, cwd) if project else "~/.claude"
        return [f"{tool}({start}{pattern})"]
    return anchored(f"{tool}({pattern})", kind, project or cwd, cwd)
