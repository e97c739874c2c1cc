import re
from typing import Annotated

from msgspec import Meta, field

from engine.config.hooks import HookConfig
from engine.config.host import HostConfig
from engine.config.interface import InterfaceConfig
from engine.config.loop import LoopConfig
from engine.config.mcp import McpServerConfig
from engine.config.models import ModelConfig, ProviderConfig
from engine.config.permissions import PermissionsConfig
from engine.config.sandbox import SandboxConfig
from engine.config.secrets import SecretsConfig
from engine.config.session import SessionConfig
from engine.config.worktree import WorktreeConfig
from engine.protocol.items import Mode


class Config(SessionConfig):
    model: str | None = None
    """As `PROVIDER/ID`. See [Models](models.md)."""
    mode: Mode | None = None
    """The [permission mode](permissions.md) of a new session. Unset: `sandbox` at a terminal."""
    theme: str | None = None
    """The name of a [theme](themes.md)."""
    permissions: PermissionsConfig = PermissionsConfig()
    """[Rules](permissions.md#rules) for tool calls."""
    models: dict[str, ModelConfig] = field(default_factory=dict)
    """Facts about one [model](models.md), named `"PROVIDER/ID"`."""
    providers: dict[str, ProviderConfig] = field(default_factory=dict)
    """Adds a [provider](models.md), or changes a built-in one."""
    hooks: tuple[HookConfig, ...] = ()
    """A [command that runs at a set moment](hooks.md)."""
    mcp: dict[str, McpServerConfig] = field(default_factory=dict)
    """An [MCP server](mcp.md)."""
    sandbox: SandboxConfig = SandboxConfig()
    """What [confines](sandbox.md) commands."""
    secrets: SecretsConfig = SecretsConfig()
    """What is [masked](secrets.md)."""
    max_auto_turns: Annotated[int, Meta(ge=0)] = 5
    """Turns in a row that may start [without you](background.md). 0 is unlimited."""
    host: HostConfig = HostConfig()
    """What becomes of a turn whose terminal [hangs up](background.md)."""
    worktree: WorktreeConfig = WorktreeConfig()
    """What a new [worktree](worktrees.md) is given, unless the project's config says."""
    loop: LoopConfig = LoopConfig()
    """Defaults for [the loop](loop.md). A project's `loop.toml` takes the same keys."""
    ui: InterfaceConfig = InterfaceConfig()
    """The full-screen interface."""
    keys: dict[str, str] = field(default_factory=dict)
    """`action = "key,key"`, for the actions in [Keys](keys.md)."""

    @property
    def key_variables(self) -> set[str]:
        """The environment variables that hold its providers' keys."""
        providers = self.providers.values()
        headers = " ".join(value for each in providers for value in each.headers.values())
        named = {each.api_key_env for each in providers if each.api_key_env}
        return named | set(re.findall(r"\$\{(\w*(?:KEY|TOKEN|SECRET|AUTH)\w*)\}", headers))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.models:
            if "/" not in name:
                raise ValueError(f'[models.{name}] must be named as in [models."PROVIDER/{name}"]')
