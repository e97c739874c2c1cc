"""Deny and ask rules that guard nothing, because they name no tool."""

from fnmatch import fnmatchcase
from pathlib import Path

from engine.config.load import read_toml
from engine.config.permissions import PermissionsConfig
from engine.tools.permissions.rules import (
    EXTENSION_PREFIXES,
    PATTERN_TOOLS,
    SESSION_TOOLS,
    tool_named,
)


def aimless_guards(path: Path, config: PermissionsConfig) -> list[str]:
    """A warning for each deny or ask rule of that file that names no tool."""
    reasons = {text: why for text in (*config.deny, *config.ask) if (why := why_aimless(text))}
    return [f"{read_toml(path).place_of(text)}: {why}" for text, why in reasons.items()]


def why_aimless(text: str) -> str | None:
    """For a rule that names no tool. Those of servers and plugins are known only once started."""
    if not (tool := tool_named(text)) or tool in PATTERN_TOOLS:
        return None
    from engine.tools.builtin import BUILT_IN

    known = [*(each.name for each in BUILT_IN), *SESSION_TOOLS]
    start, wild, _ = tool.partition("*")
    foreign = (start.startswith(p) or (wild and p.startswith(start)) for p in EXTENSION_PREFIXES)
    if any(foreign) or any(fnmatchcase(name, tool) for name in known):
        return None
    from engine.config.diagnose import near_miss

    meant = near_miss(tool, known, cutoff=0.7)
    listed = f"There are {', '.join(known)}, mcp__* and plugin__*."
    advice = f"Did you mean `{meant}`?" if meant else listed
    return f"The rule {text!r} names no tool, so it guards nothing. {advice}"
