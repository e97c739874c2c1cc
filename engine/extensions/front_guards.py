"""Guards in front matter. Its hooks run. In place of the others, the calls that they cover ask."""

import re
from typing import Any

from msgspec.structs import replace

from engine.config.hooks import FoundHook
from engine.extensions.front_matter import FLAGS, Document
from engine.extensions.origin import Origin
from engine.extensions.settings import FileSettings
from engine.protocol.entries import Unchecked

HOOK = "PreToolUse hook"  # asks only while the file that holds it is not loaded
_CHANGING = "^(Bash|Edit|Write|mcp__|plugin__)"


def hooks_in(
    document: Document, origin: Origin, owner: str, found: FileSettings
) -> tuple[FoundHook, ...]:
    """What Tiller will not do with them is noted in `found`."""
    if not (table := document.fields.get("hooks")):
        return ()
    from engine.extensions.claude.hook_tables import HookTable

    HookTable(document.front, origin, found).add(_typed(table), ("hooks",))
    return tuple(replace(hook, owner=owner) for hook in found.hooks)


def guards_in(document: Document, name: str, hooks: tuple[FoundHook, ...]) -> tuple[Unchecked, ...]:
    found = [Unchecked(name, HOOK, h.matcher) for h in hooks if h.event == "pre_tool" and h.guards]
    if barred := document.names("disallowed-tools"):
        tools = (re.escape(each.partition("(")[0]).replace(r"\*", ".*") for each in barred)
        found.append(Unchecked(name, "`disallowed-tools`", f"(?i)^({'|'.join(tools)})($|__)"))
    if str(document.fields.get("permissionmode")).lower() == "plan":
        found.append(Unchecked(name, "plan mode", _CHANGING))
    if document.fields.get("isolation"):
        found.append(Unchecked(name, "`isolation`", _CHANGING))
    return tuple(dict.fromkeys(found))


def _typed(value: Any, key: str = "") -> Any:
    """Every scalar of front matter is read as text."""
    if isinstance(value, dict):
        return {name: _typed(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if key in ("async", "asyncRewake", "once"):
        return FLAGS.get(value.lower(), value)
    return float(value) if key == "timeout" and re.fullmatch(r"\d+(\.\d+)?", value) else value
