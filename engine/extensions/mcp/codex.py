"""The servers in Codex's `config.toml`."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from engine.config.load import load_config
from engine.config.mcp import McpServerConfig
from engine.errors import UsageError, cause_of
from engine.extensions.settings import FileSettings

_SAME = ("command", "args", "env", "cwd", "url", "enabled", "enabled_tools", "disabled_tools")
_RENAMED = {"startup_timeout_sec": "connect_timeout", "tool_timeout_sec": "call_timeout"}


def load_codex_servers(path: Path) -> FileSettings:
    """The file is Codex's, so a mistake in it stops nothing here."""
    found = FileSettings()
    try:
        entries = dict(tomllib.loads(path.read_text("utf-8-sig")).get("mcp_servers", {}))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        found.warnings.append(f"Codex's MCP servers are left out. {path}: {cause_of(error)}.")
        return found
    with suppress(UsageError):
        own = load_config().mcp
        entries = {name: entry for name, entry in entries.items() if name not in own}
    for name, entry in entries.items():
        try:
            found.mcp[name] = msgspec.convert(_translated(entry), McpServerConfig)
        except (msgspec.ValidationError, TypeError, AttributeError) as error:
            found.warnings.append(f"MCP server {name!r} in {path} is skipped: {error}")
    return found


def _translated(entry: dict[str, Any]) -> dict[str, Any]:
    ours = {_RENAMED.get(k, k): v for k, v in entry.items() if k in _SAME or k in _RENAMED}
    # Naming a variable passes it on even if it is a provider's key.
    passed = (name for name in entry.get("env_vars", ()) if isinstance(name, str))
    ours["env"] = {name: f"${{{name}:-}}" for name in passed} | ours.get("env", {})
    from_variables = {k: f"${{{name}:-}}" for k, name in entry.get("env_http_headers", {}).items()}
    ours["headers"] = entry.get("http_headers", {}) | from_variables
    if variable := entry.get("bearer_token_env_var"):
        ours["headers"]["Authorization"] = f"Bearer ${{{variable}}}"
    return ours
