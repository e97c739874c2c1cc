"""`[mcp.NAME]`."""

from typing import Literal

from msgspec import field

from engine.config.models import Seconds
from engine.config.section import Section

Transport = Literal["stdio", "http", "sse"]


class McpServerConfig(Section):
    """Texts may hold `${VAR}`. That is expanded at each start, so secrets stay out of here."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    type: Transport | None = None
    shared: bool = False
    enabled: bool = True
    connect_timeout: Seconds = 30
    call_timeout: Seconds = 300
    idle_timeout: Seconds = 300

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("An MCP server needs either `command` or `url`")
        if self.type and (self.type == "stdio") != bool(self.command):
            needed = "command" if self.type == "stdio" else "url"
            raise ValueError(f"An MCP server of type {self.type} needs `{needed}`")
