"""`[models."PROVIDER/ID"]` and `[providers.NAME]`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from engine.config.section import Section

WireName = Literal["anthropic", "openai", "openai-chat"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Tokens = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Dollars = Annotated[float, Meta(ge=0, le=1e6)]


class Price(Section):
    """US dollars per million tokens. Cached tokens cost `input` unless given."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelConfig(Section):
    context_window: Tokens | None = None
    max_output_tokens: Tokens | None = None
    images: bool | None = None
    pdfs: bool | None = None
    reasoning_levels: tuple[Effort, ...] | None = None
    price: Price | None = None


class ProviderConfig(Section):
    wire: WireName | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    strict_alternation: bool = False
    keep_alive: bool = True
    web_search: bool | None = None  # by default, only at the vendor's own address
    first_token_timeout: Seconds = 600
    idle_timeout: Seconds = 300
    extra_body: dict[str, Any] = field(default_factory=dict)
