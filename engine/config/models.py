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
    """For tokens sent."""
    output: Dollars
    """For tokens received."""
    cache_read: Dollars | None = None
    """For tokens read from the cache; by default `input`."""
    cache_write: Dollars | None = None
    """For tokens written to it; by default `input`."""
    searches: Dollars = 10
    """For a thousand of the provider's web searches."""


class ModelConfig(Section):
    context_window: Tokens | None = None
    """By default what the server reports, else what genai-prices lists, else 128,000."""
    max_output_tokens: Tokens | None = None
    """By default the model's own limit; on the Messages API, 32,000 if that is unknown."""
    images: bool | None = None
    """By default true, except for a few models known to be text-only."""
    pdfs: bool | None = None
    """Like `images`, but false on Chat Completions servers other than OpenAI and OpenRouter."""
    apply_patch: bool | None = None
    """Offer [`apply_patch`](tools.md#patches); by default to GPT-5 and later."""
    reasoning_levels: tuple[Effort, ...] | None = None
    """By default chosen by the model's name, else `none` to `high` without `minimal`."""
    short_prompt: bool | None = None
    """Treat it as a [small model](models.md#small-models); by default if named under 5B."""
    price: Price | None = None
    """US dollars per million tokens; by default from genai-prices."""


class ProviderConfig(Section):
    wire: WireName | None = None
    """The API. For a new provider, `openai-chat` by default."""
    base_url: str | None = None
    """Usually ends in `/v1`, which a bare host gets."""
    api_key_env: str | None = None
    """The variable that holds the key."""
    api_key_command: str | None = None
    """A shell command that prints the key. It runs again when the server refuses that."""
    headers: dict[str, str] = field(default_factory=dict)
    """Sent with every request. `${NAME}` in a value is that variable."""
    strict_alternation: bool = False
    """For Mistral-style servers: user and model take turns, and calls' ids have nine characters."""
    keep_alive: bool = True
    """Reuse connections. Goes off by itself for llama.cpp, which drops reused ones."""
    web_search: bool | None = None
    """Offer its [web search](tools.md#searching-the-web); by default only at its own address."""
    first_token_timeout: Seconds = 600
    """Seconds until the reply must begin."""
    idle_timeout: Seconds = 300
    """Seconds that a reply may stall. Keep-alives do not count as progress."""
    extra_body: dict[str, Any] = field(default_factory=dict)
    """Fields added to every request."""
