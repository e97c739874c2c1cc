import re
from typing import Annotated, Any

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
from engine.config.section import Section
from engine.config.session import SessionConfig
from engine.config.worktree import WorktreeConfig
from engine.protocol.items import Mode


class LanguageServerConfig(Section):
    command: str | None = None
    """The program. A well-known server has its own `command`, `args` and `extensions`."""
    args: tuple[str, ...] | None = None
    """Its arguments. No shell reads them."""
    extensions: tuple[str, ...] = ()
    """Of the files that it reads, such as `".py"`."""
    enabled: bool = True
    """False leaves it out."""
    wait: Annotated[float, Meta(ge=0, le=60)] = 3
    """Seconds to wait for its errors after a reply's changes. Later ones are not lost."""
    env: dict[str, str] = field(default_factory=dict)
    """Added to its environment."""
    language: str | None = None
    """The `languageId` of its files, if their extension does not give it."""
    options: dict[str, Any] = field(default_factory=dict)
    """Its `initializationOptions`."""
    settings: dict[str, Any] = field(default_factory=dict)
    """What it gets when it asks for its configuration."""


class Config(SessionConfig):
    model: str | None = None
    """As `PROVIDER/ID`. See [Models](models.md)."""
    mode: Mode | None = None
    """The [permission mode](permissions.md) of a new session. Unset: `sandbox` at a terminal."""
    theme: str | None = None
    """The name of a [theme](interface.md#themes). Without one, it follows the terminal."""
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
    lsp: dict[str, LanguageServerConfig] = field(default_factory=dict)
    """Adds, changes or switches off a [language server](editors.md#language-servers)."""
    sandbox: SandboxConfig = SandboxConfig()
    """What [confines](sandbox.md) commands."""
    secrets: SecretsConfig = SecretsConfig()
    """What is [masked](sandbox.md#secrets)."""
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
    """`action = "key,key"`, for the actions in [Keys](commands.md#keys)."""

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
