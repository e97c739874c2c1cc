"""The providers: those built in, and those from config."""

from collections.abc import Mapping

from engine.config.models import ProviderConfig, WireName
from engine.config.schema import Config
from engine.errors import UsageError
from engine.protocol.base import Data
from engine.providers.endpoint import Endpoint, clean_url

LOCAL = "local"  # served by a child process, so it has no row


class Provider(Data):
    wire: WireName
    base_url: str
    key_env: str | None = None
    url_env: str | None = None
    models: tuple[str, ...] = ()  # well-known ones, the default first


PROVIDERS = {
    "anthropic": Provider(
        "anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        ("claude-sonnet-5-6", "claude-opus-5-6", "claude-fable-5-2", "claude-haiku-5-5"),
    ),
    "openai": Provider(
        "openai",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        ("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6.1-terra", "gpt-6-luna"),
    ),
    "openai-chat": Provider(
        "openai-chat", "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL"
    ),
    "openrouter": Provider(
        "openai-chat",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        models=("openrouter/auto",),
    ),
    "gemini": Provider(
        "openai-chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        models=("gemini-flash-latest", "gemini-pro-latest"),
    ),
    "ollama": Provider("openai-chat", "http://127.0.0.1:11434/v1", url_env="OLLAMA_HOST"),
    "llamacpp": Provider("openai-chat", "http://127.0.0.1:8080/v1", url_env="LLAMA_CPP_HOST"),
}
_OWN_SERVERS = {"OLLAMA_HOST": 11434, "LLAMA_CPP_HOST": 8080}  # with their usual ports


def provider_names(config: Config) -> list[str]:
    return list(dict.fromkeys((*PROVIDERS, LOCAL, *config.providers)))


def well_known_models() -> list[str]:
    return [f"{name}/{model}" for name, row in PROVIDERS.items() for model in row.models]


def endpoint_of(
    name: str, config: Config, environ: Mapping[str, str], base_url: str | None = None
) -> Endpoint:
    options = config.providers.get(name, ProviderConfig())
    known = PROVIDERS.get(name, Provider("openai-chat", ""))
    url = base_url or options.base_url or _url_from_environment(known, environ) or known.base_url
    if not url:
        raise UsageError(f"The provider {name!r} needs a base_url under [providers.{name}].")
    url = clean_url(url)
    key_env = options.api_key_env or known.key_env
    return Endpoint(
        name,
        options.wire or known.wire,
        url,
        key_env=key_env,
        key_required=bool(options.api_key_env or (key_env and url == known.base_url)),
        billed=known.url_env not in _OWN_SERVERS,
        options=options,
        environ=environ,
    )


def _url_from_environment(provider: Provider, environ: Mapping[str, str]) -> str:
    """Each variable is read as its vendor's own tools read it."""
    url = environ.get(provider.url_env or "", "").strip().rstrip("/")
    if url and provider.url_env in _OWN_SERVERS:
        return host_url(url, _OWN_SERVERS[provider.url_env])
    if url and provider.wire == "anthropic":
        return url.removesuffix("/v1") + "/v1"
    return url


def host_url(host: str, default_port: int) -> str:
    """The base URL for `HOST`, `HOST:PORT`, `:PORT` or a URL."""
    if "://" in host:
        return host
    if ":" not in host.rpartition("]")[2]:
        host = f"{host}:{default_port}"
    return f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}"
