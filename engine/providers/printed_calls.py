"""Calls that come as text, from a server that does not parse its model's."""

import re
from collections.abc import Sequence

from engine.protocol.items import AssistantItem, ToolSpec

_JSON = (
    r'[\[\s]*\{[^{}]{0,80}?(?:"function":\s*\{\s*)?"name":\s*"([\w-]+)"'
    r'\s*,\s*"(?:arguments|parameters)"'
)
_MARK = r"(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)\s*"
# Prose may quote a call. So bare JSON counts only as the whole reply, and a mark not in a fence.
_WHOLE = rf"(?s)\s*+(?:```\w*+\s*+)?{_JSON}.*[}}\]]\s*(?:```\s*)?"
_MARKED = rf"(?m)^(?:{_MARK}{_JSON}|(?:{_MARK})?<function=([\w-]+)>|\[TOOL_CALLS\]([\w-]+))"


def printed_call(item: AssistantItem, tools: Sequence[ToolSpec]) -> str | None:
    """The tool that the reply's text tries to call."""
    if item.calls or not tools:
        return None
    found = re.fullmatch(_WHOLE, item.text) or re.search(_MARKED, item.text.partition("```")[0])
    name = found and found[found.lastindex or 0]
    return name if any(tool.name == name for tool in tools) else None
