"""`.mcp.json`, as other coding agents read it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.mcp.variables import expand

MAX_BYTES = 1_000_000


def load_mcp_json(
    path: Path, environ: Mapping[str, str]
) -> tuple[dict[str, McpServerConfig], list[str]]:
    """The servers and the warnings. Variables are checked here and filled in at each start."""
    try:
        entries = _entries(path)
    except TillerError as error:
        return {}, [f"{path} {error}"]
    servers, warnings = {}, []
    for name, entry in entries.items():
        try:
            server = msgspec.convert(_translated(entry), McpServerConfig, strict=False)
            if server.enabled:
                expand(server, environ)
            servers[name] = server
        except (msgspec.ValidationError, TillerError, UnicodeError) as error:
            warnings.append(f"{path}: MCP server {name!r} is skipped: {error}")
    return servers, warnings


def _entries(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file():
            return {}
        if path.stat().st_size > MAX_BYTES:
            raise TillerError(f"is over {MAX_BYTES:,} bytes. Is it the right file?")
        table = json.loads(path.read_bytes().strip() or b"{}")
    except OSError as error:
        raise TillerError(f"cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise TillerError(f"is not valid JSON: {error}. Fix that line.") from None
    # A plugin's file lists its servers without the wrapper.
    entries = table.get("mcpServers", table) if isinstance(table, dict) else None
    if not isinstance(entries, dict):
        raise TillerError('must look like {"mcpServers": {"NAME": {"command": "..."}}}.')
    return entries


def _translated(entry: Any) -> Any:
    """The file is shared with other programs, so keys that only they know are no mistake."""
    if not isinstance(entry, dict):
        return entry
    known = {key: entry[key] for key in McpServerConfig.__struct_fields__ if key in entry}
    if isinstance(kind := known.get("type"), str):
        known["type"] = "http" if kind.lower().endswith("http") else kind.lower()
    if isinstance(env := known.get("env"), dict):
        known["env"] = {k: v if isinstance(v, str) else json.dumps(v) for k, v in env.items()}
    if entry.get("disabled") is True:
        known["enabled"] = False
    return known
