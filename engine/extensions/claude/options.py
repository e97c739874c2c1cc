"""The keys of `settings.json` that reach beyond their own file, and how several files add up."""

import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import Struct, field

from engine.config.mcp import McpServerConfig

# These choose Claude Code's model and account, and no command needs them.
_OF_THE_MODEL = re.compile(r"ANTHROPIC_.*|CLAUDE_CODE_(USE_.*|OAUTH_TOKEN)")


class ServerPattern(Struct, frozen=True, rename="camel", omit_defaults=True):
    server_name: str | None = None
    server_command: list[str] | None = None
    server_url: str | None = None

    def covers(self, name: str, server: McpServerConfig) -> bool:
        return (
            (self.server_name is not None and server_name(self.server_name) == server_name(name))
            or self.server_command == [server.command, *server.args]
            or bool(self.server_url and server.url and fnmatchcase(server.url, self.server_url))
        )


class PluginConfig(Struct, frozen=True):
    options: dict[str, Any] = field(default_factory=dict)


class Options(Struct, frozen=True, rename="camel", omit_defaults=True):
    """None stands for a key that is not set."""

    env: dict[str, Any] = field(default_factory=dict)
    disable_all_hooks: bool | None = None
    allowed_http_hook_urls: list[str] | None = None
    disable_skill_shell_execution: bool | None = None
    skill_overrides: dict[str, str] = field(default_factory=dict)
    enabled_plugins: dict[str, Any] = field(default_factory=dict)
    plugin_configs: dict[str, PluginConfig] = field(default_factory=dict)
    disabled_mcpjson_servers: list[str] = field(default_factory=list)
    denied_mcp_servers: list[ServerPattern] = field(default_factory=list)
    allowed_mcp_servers: list[ServerPattern] | None = None
    claude_md_excludes: list[str] = field(default_factory=list)
    output_style: str | None = None
    language: str | None = None
    allow_managed_hooks_only: bool | None = None
    allow_managed_mcp_servers_only: bool | None = None
    allow_managed_permission_rules_only: bool | None = None

    @property
    def variables(self) -> dict[str, str]:
        kept = (name for name in self.env if not _OF_THE_MODEL.fullmatch(name))
        return {name: as_text(self.env[name]) for name in kept}

    @property
    def plugins(self) -> list[str]:
        return [name for name, enabled in self.enabled_plugins.items() if enabled]

    def restrictions(self) -> "Options":
        """What may hold before a change is trusted, since it lets nothing more happen."""
        return Options(
            disable_skill_shell_execution=self.disable_skill_shell_execution or None,
            disabled_mcpjson_servers=self.disabled_mcpjson_servers,
            denied_mcp_servers=self.denied_mcp_servers,
            claude_md_excludes=self.claude_md_excludes,
        )

    def admits(self, name: str, server: McpServerConfig) -> bool:
        allowed = self.allowed_mcp_servers
        listed = allowed is None or any(each.covers(name, server) for each in allowed)
        return listed and not any(each.covers(name, server) for each in self.denied_mcp_servers)

    def describe(self) -> list[str]:
        set_keys: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(self, env={}))
        lines = [f"sets {name}={value}" for name, value in self.variables.items()]
        return lines + [f"{key}: {as_text(value)}" for key, value in set_keys.items()]


def merged(files: Iterable[Options]) -> Options:
    """A later file wins, except that lists and tables add up."""
    values: dict[str, Any] = {}
    for options in files:
        for name, value in msgspec.structs.asdict(options).items():
            if isinstance(value, dict):
                values[name] = values.get(name, {}) | value
            elif isinstance(value, list):
                values[name] = values.get(name, []) + value
            elif value is not None:
                values[name] = value
    return Options(**values)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def server_name(name: str) -> str:
    """As it stands in the names of its tools."""
    return re.sub(r"[^\w-]", "_", name, flags=re.A)
