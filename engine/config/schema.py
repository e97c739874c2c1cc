from msgspec import field

from engine.config.hooks import HookConfig
from engine.config.interface import InterfaceConfig
from engine.config.models import ModelConfig, ProviderConfig
from engine.config.permissions import PermissionsConfig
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
    ui: InterfaceConfig = InterfaceConfig()
    keys: dict[str, str] = field(default_factory=dict)  # action = "key,key"
