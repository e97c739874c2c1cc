"""`[mcp.NAME]`."""

from typing import Literal

from msgspec import field

from engine.config.models import Seconds
from engine.config.section import Section

Transport = Literal["stdio", "http", "sse"]


class McpServerConfig(Section):
    """Texts may hold `${VAR}`. That is expanded at each start, so secrets stay out of here."""

    command: str | None = None
    """A program that speaks over stdio. Give this or `url`."""
    args: tuple[str, ...] = ()
    """Its arguments. No shell reads them."""
    env: dict[str, str] = field(default_factory=dict)
    """Added to Tiller's environment, which it inherits without the providers' keys."""
    cwd: str | None = None
    """Where it runs; by default in the session's folder."""
    url: str | None = None
    """A server on HTTP."""
    headers: dict[str, str] = field(default_factory=dict)
    """Sent with each request to it."""
    type: Transport | None = None
    """Inferred, except for the older `sse`."""
    shared: bool = False
    """One copy serves all of a process's sessions with the same folder and settings."""
    enabled: bool = True
    """False leaves it out."""
    enabled_tools: tuple[str, ...] | None = None
    """Only these of its tools are offered."""
    disabled_tools: tuple[str, ...] = ()
    """These are not."""
    connect_timeout: Seconds = 30
    """Seconds to start and list what it offers."""
    call_timeout: Seconds = 300
    """Seconds for one call."""
    idle_timeout: Seconds | None = None
    """Seconds without a call until it is stopped; by default there is no such limit."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("An MCP server needs either `command` or `url`")
        if self.type and (self.type == "stdio") != bool(self.command):
            needed = "command" if self.type == "stdio" else "url"
            raise ValueError(f"An MCP server of type {self.type} needs `{needed}`")

    @property
    def variables(self) -> dict[str, str]:
        """By name, what may hold a secret."""
        return self.env | self.headers | {"URL": self.url or ""}
