"""Guards in front matter, which Tiller does not apply. The calls that they cover ask instead."""

import re

from engine.extensions.front_matter import Document
from engine.protocol.entries import Unchecked


def guards_in(document: Document, name: str) -> tuple[Unchecked, ...]:
    found = [Unchecked(name, "PreToolUse hook", each) for each in _matchers(document)]
    if barred := document.names("disallowed-tools"):
        tools = (re.escape(each.partition("(")[0]).replace(r"\*", ".*") for each in barred)
        found.append(Unchecked(name, "`disallowed-tools`", f"(?i)^({'|'.join(tools)})($|__)"))
    if str(document.fields.get("permissionmode")).lower() == "plan":
        found.append(Unchecked(name, "plan mode", "^(Bash|Edit|Write|mcp__|plugin__)"))
    return tuple(dict.fromkeys(found))


def _matchers(document: Document) -> list[str | None]:
    """None covers every tool. So does whatever cannot be read."""
    if not (hooks := document.fields.get("hooks")):
        return []
    if not isinstance(hooks, dict):
        return [None]
    lists = [groups for event, groups in hooks.items() if event.lower() == "pretooluse" and groups]
    groups = [group for each in lists for group in (each if isinstance(each, list) else [each])]
    return [_matcher(group) for group in groups]


def _matcher(group: object) -> str | None:
    matcher = group.get("matcher") if isinstance(group, dict) else None
    try:
        return matcher if isinstance(matcher, str) and re.compile(matcher.strip()).pattern else None
    except (re.error, RecursionError, OverflowError):  # `*` among them
        return None
