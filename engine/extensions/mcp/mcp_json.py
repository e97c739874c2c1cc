"""`.mcp.json`, as other coding agents read it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from engine.config.diagnose import convert_or_explain, near_miss
from engine.config.files import BadFile
from engine.config.mcp import McpServerConfig
from engine.config.source import Keys, Source, read_json
from engine.errors import TillerError
from engine.extensions.mcp.variables import expand

MAX_SERVERS = 100
_PLACED = 10  # finding the line of a mistake parses the whole file again
_WRAPPER = "mcpServers"


def load_mcp_json(
    path: Path, environ: Mapping[str, str]
) -> tuple[dict[str, McpServerConfig], list[str]]:
    """The servers and the warnings. Variables are checked here and filled in at each start."""
    try:
        return servers_in(read_json(path), environ)
    except BadFile as error:
        return {}, [str(error)]


def servers_in(
    source: Source, environ: Mapping[str, str]
) -> tuple[dict[str, McpServerConfig], list[str]]:
    try:
        entries, keys = _entries(source)
    except BadFile as error:
        return {}, [str(error)]
    if len(entries) > MAX_SERVERS:
        return {}, [f"{source.path} lists over {MAX_SERVERS} servers. Is it the right file?"]
    servers, warnings = {}, []
    for name, entry in entries.items():
        try:
            server = convert_or_explain(_translated(entry), McpServerConfig, source, *keys, name)
            if server.enabled:
                expand(server, environ)
            servers[name] = server
        except TillerError as error:
            place = "" if isinstance(error, BadFile) else f"{source.place(*keys, name)}: "
            warnings.append(f"MCP server {name!r} is skipped: {place}{error}")
            if len(warnings) == _PLACED:
                source = source._replace(text="")
    return servers, warnings


def _entries(source: Source) -> tuple[dict[str, Any], Keys]:
    table = source.data
    if not isinstance(table, dict) or not isinstance(table.get(_WRAPPER, {}), dict):
        example = '{"mcpServers": {"NAME": {"command": "..."}}}'
        raise BadFile(f"{source.path} must look like {example}.")
    if _WRAPPER in table:
        return table[_WRAPPER], (_WRAPPER,)
    for key in table:
        if near_miss(key, [_WRAPPER]):
            raise BadFile(f"{source.place(key)}: unknown key `{key}`. Did you mean `{_WRAPPER}`?")
    return table, ()  # a plugin's file lists its servers without the wrapper


def _translated(entry: Any) -> Any:
    """The file is shared with other programs, so keys that only they know are no mistake."""
    if not isinstance(entry, dict):
        return entry
    ours = McpServerConfig.__struct_fields__
    known = {key: value for key, value in entry.items() if near_miss(key, ours)}
    if isinstance(kind := known.get("type"), str) and kind.lower().endswith("http"):
        known["type"] = "http"
    if isinstance(env := known.get("env"), dict):
        known["env"] = {k: v if isinstance(v, str) else json.dumps(v) for k, v in env.items()}
    if entry.get("disabled") is True:
        known["enabled"] = False
    return known
