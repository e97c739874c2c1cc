"""`[models."PROVIDER/ID"]` and `[providers.NAME]`."""

from typing import Literal

from engine.config.section import Section


class ModelConfig(Section):
    context_window: int | None = None


class ProviderConfig(Section):
    wire: Literal["anthropic", "openai", "openai-chat"] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
