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
from engine.config.section import Section
from engine.protocol.items import Mode


class Config(Section):
    model: str | None = None
    mode: Mode = "ask"
    theme: str | None = None
    permissions: PermissionsConfig = PermissionsConfig()
    models: dict[str, ModelConfig] = field(default_factory=dict)
    providers: dict[str, ProviderConfig] = field(default_factory=dict)
    hooks: tuple[HookConfig, ...] = ()
    mcp: dict[str, McpServerConfig] = field(default_factory=dict)
    sandbox: SandboxConfig = SandboxConfig()
    max_auto_turns: Annotated[int, Meta(ge=0)] = 5  # 0 is unlimited
    host: HostConfig = HostConfig()
    loop: LoopConfig = LoopConfig()
    ui: InterfaceConfig = InterfaceConfig()
    keys: dict[str, str] = field(default_factory=dict)  # action = "key,key"
