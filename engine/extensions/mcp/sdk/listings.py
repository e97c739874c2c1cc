"""Mends a server's list of tools before the SDK, which refuses all of it over one, reads it."""

from typing import Any

import mcp_types as types
from pydantic import ValidationError

from engine.extensions.logfile import LogFile


async def mend_tool_list(log: LogFile, message: Any, call_next: Any) -> Any:
    """The SDK's middleware."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    tools = []
    for listed in result["tools"]:
        if tool := _mended(listed):
            tools.append(tool)
        else:
            log.note(f"A malformed tool is left out: {str(listed)[:200]}")
    return result | {"tools": tools}


def _mended(tool: Any) -> dict[str, Any] | None:
    if not isinstance(tool, dict) or not isinstance(given := tool.get("inputSchema") or {}, dict):
        return None
    schema = {"type": "object"} | {key: value for key, value in given.items() if value is not None}
    required, properties = schema.get("required", []), schema.get("properties", {})
    if schema["type"] != "object" or not isinstance(properties, dict):
        return None
    if not (isinstance(required, list) and all(isinstance(name, str) for name in required)):
        return None
    # Older revisions of the protocol have no boolean schemas.
    named: dict[str, Any] = {
        name: {} if each is True else each for name, each in properties.items() if each is not False
    }
    if not all(isinstance(each, dict) for each in named.values()):
        return None
    # Nothing else of a tool is used, so nothing else can spoil it.
    mended = {key: tool[key] for key in ("name", "description") if tool.get(key) is not None}
    mended["inputSchema"] = schema | {"properties": named} if named or properties else schema
    try:
        types.Tool.model_validate(mended, by_name=False)
    except ValidationError:
        return None
    return mended
