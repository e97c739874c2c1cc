"""The providers: those built in, and those from config."""

import re
from collections.abc import Mapping

from msgspec import structs

from engine.config.models import ProviderConfig, WireName
from engine.config.schema import Config
from engine.errors import UsageError
from engine.protocol.base import Data
from engine.providers.endpoint import Cloud, Endpoint, split_url

LOCAL = "local"  # served by a child process, so it has no row


class Provider(Data):
    base_url: str
    key_envs: tuple[str, ...] = ()
    models: tuple[str, ...] = ()  # well-known ones, the default first
    wire: WireName = "openai-chat"
    url_env: str | None = None
    server: str = ""  # the name of a program that people run themselves
    cloud: Cloud | None = None
    strict_alternation: bool = False


PROVIDERS = {
    "anthropic": Provider(
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("claude-sonnet-5-6", "claude-opus-5-6", "claude-fable-5-2", "claude-haiku-5-5"),
        "anthropic",
        "ANTHROPIC_BASE_URL",
    ),
    "openai": Provider(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        ("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6.1-terra", "gpt-6-luna"),
        "openai",
        "OPENAI_BASE_URL",
    ),
    "openai-chat": Provider(
        "https://api.openai.com/v1", ("OPENAI_API_KEY",), url_env="OPENAI_BASE_URL"
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), ("openrouter/auto",)
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("gemini-flash-latest", "gemini-pro-latest"),
    ),
    "deepseek": Provider(
        "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",), ("deepseek-v4-pro",)
    ),
    "groq": Provider("https://api.groq.com/openai/v1", ("GROQ_API_KEY",), ("openai/gpt-oss-120b",)),
    "mistral": Provider(
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        ("mistral-medium-latest",),
        strict_alternation=True,
    ),
    "xai": Provider("https://api.x.ai/v1", ("XAI_API_KEY",), ("grok-4.7",)),
    "together": Provider(
        "https://api.together.xyz/v1", ("TOGETHER_API_KEY",), ("moonshotai/Kimi-K3",)
    ),
    "cerebras": Provider("https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",), ("gpt-oss-120b",)),
    "azure": Provider(
        "",
        ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"),
        wire="openai",
        url_env="AZURE_OPENAI_ENDPOINT",
        cloud="azure",
    ),
    "bedrock": Provider(
        "",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        ("global.anthropic.claude-sonnet-5-6",),
        "anthropic",
        "ANTHROPIC_BEDROCK_BASE_URL",
        cloud="bedrock",
    ),
    "vertex": Provider(
        "", (), ("claude-sonnet-5-6",), "anthropic", "ANTHROPIC_VERTEX_BASE_URL", cloud="vertex"
    ),
    "ollama": Provider("http://127.0.0.1:11434/v1", url_env="OLLAMA_HOST", server="Ollama"),
    "llamacpp": Provider("http://127.0.0.1:8080/v1", url_env="LLAMA_CPP_HOST", server="llama.cpp"),
    "lmstudio": Provider("http://127.0.0.1:1234/v1", url_env="LM_STUDIO_HOST", server="LM Studio"),
    "vllm": Provider(
        "http://127.0.0.1:8000/v1", ("VLLM_API_KEY",), url_env="VLLM_HOST", server="vLLM"
    ),
}
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_KEY_HEADERS = {"authorization", "x-api-key", "api-key"}


def provider_names(config: Config) -> list[str]:
    return list(dict.fromkeys((*PROVIDERS, LOCAL, *config.providers)))


def well_known_models() -> list[str]:
    rows = {name: row for name, row in PROVIDERS.items() if not row.cloud}
    return [f"{name}/{model}" for name, row in rows.items() for model in row.models]


def is_on(variable: str, environ: Mapping[str, str]) -> bool:
    return environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def endpoint_of(
    name: str, config: Config, environ: Mapping[str, str], base_url: str | None = None
) -> Endpoint:
    """On Bedrock and Vertex the address may be empty, until the credentials name a region."""
    options = config.providers.get(name, ProviderConfig())
    known = PROVIDERS.get(name, Provider(""))
    # Under a cloud's name, an address with a key of the user's naming is some other server. So is
    # one with a wire, where the cloud leaves no choice of that.
    other_wire = options.wire and known.cloud != "azure"
    if known.cloud and options.base_url and (options.api_key_env or other_wire):
        known = Provider("")
    cloud, wire = known.cloud, options.wire or known.wire
    if known.strict_alternation:
        options = structs.replace(options, strict_alternation=True)
    given = base_url or options.base_url or _url_from_environment(known, environ) or known.base_url
    if not given and cloud not in ("bedrock", "vertex"):
        variable = f", or {known.url_env}" if known.url_env else ""
        raise UsageError(
            f"The provider {name!r} needs a base_url under [providers.{name}]{variable}."
        )
    url, query = split_url(given) if given else ("", "")
    as_for_its_sdk = name == "anthropic" and not (base_url or options.base_url)
    if not cloud and (url.count("/") == 2 or as_for_its_sdk):
        url = url.removesuffix("/v1") + "/v1"
    key_envs = (options.api_key_env,) if options.api_key_env else known.key_envs
    if url != known.base_url and name == "anthropic":
        key_envs = key_envs[::-1]  # A gateway's token is the one meant for it.
    headers = _headers(name, options, environ)
    usual = bool(key_envs) and url == known.base_url and not known.server
    return Endpoint(
        name,
        wire,
        url,
        query=query,
        headers=headers,
        cloud=cloud,
        key_envs=key_envs,
        key_required=bool(options.api_key_env or usual) and not headers.keys() & _KEY_HEADERS,
        billed=not known.server,
        options=options,
        environ=environ,
    )


def _headers(name: str, options: ProviderConfig, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables are those of the vendor's SDK, and hold for its own providers alone."""
    headers: dict[str, str] = {}
    listed = ""
    if name in ("openai", "openai-chat", "azure"):
        listed = environ.get("OPENAI_CUSTOM_HEADERS", "")
        headers = {key: environ.get(var, "").strip() for key, var in _OPENAI_HEADERS.items()}
        headers = {key: value for key, value in headers.items() if value}
    elif name in ("anthropic", "bedrock", "vertex"):
        listed = environ.get("ANTHROPIC_CUSTOM_HEADERS", "")
    for key, colon, value in (line.partition(":") for line in listed.split("\n") if line.strip()):
        if not colon:
            raise UsageError(f"The custom headers for {name} need one `Name: value` on each line.")
        headers[key.strip().lower()] = value.strip()

    def expand(found: re.Match[str]) -> str:
        if found[1] not in environ:
            raise UsageError(f"The headers under [providers.{name}] need {found[1]}. Set it.")
        return environ[found[1]]

    for key, value in options.headers.items():
        headers[key.lower()] = re.sub(r"\$\{(\w+)\}", expand, value).strip()
    for key, value in headers.items():
        if not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", key, re.ASCII) and value.isprintable()):
            raise UsageError(f"The header {key!r} for {name} has a character that none may have.")
        if key in ("content-length", "transfer-encoding", "connection"):
            raise UsageError(f"The header {key!r} for {name} is Tiller's to set. Remove it.")
    return headers


def _url_from_environment(provider: Provider, environ: Mapping[str, str]) -> str:
    """Each variable is read as its vendor's own tools read it."""
    url = environ.get(provider.url_env or "", "").strip().rstrip("/")
    if url and provider.server:
        return host_url(url, int(provider.base_url.removesuffix("/v1").rpartition(":")[2]))
    return url


def host_url(host: str, default_port: int) -> str:
    """The base URL for `HOST`, `HOST:PORT`, `:PORT` or a URL."""
    if "://" in host:
        return host
    if ":" not in host.rpartition("]")[2]:
        host = f"{host}:{default_port}"
    return f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}"
