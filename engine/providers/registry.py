"""From a name such as `anthropic/claude-sonnet-5-6` to a model."""

import asyncio
from collections.abc import Mapping
from itertools import chain

from engine.config.models import ModelConfig, ProviderConfig
from engine.config.schema import Config
from engine.errors import UsageError
from engine.protocol.settings import ModelSetting
from engine.protocol.views import ModelChoice
from engine.providers.model import Model
from engine.providers.table import (
    LOCAL,
    PROVIDERS,
    endpoint_of,
    is_on,
    provider_names,
    well_known_models,
)


def open_model(
    name: str, config: Config, environ: Mapping[str, str], base_url: str | None = None
) -> Model:
    """Cheap: nothing is loaded or contacted until the model is prepared."""
    provider, model_id = _split_name(name, config)
    if provider == LOCAL:
        from engine.providers.local.model import open_local

        return open_local(model_id, config, environ)
    from engine.providers.http_model import HttpModel

    endpoint = endpoint_of(provider, config, environ, base_url)
    settings = config.models.get(f"{provider}/{model_id}", ModelConfig())
    return HttpModel(endpoint, model_id, settings)


def default_model(config: Config, environ: Mapping[str, str]) -> str | None:
    """That of the cloud that the variables choose, or of the first provider with a key."""
    claude = environ.get("ANTHROPIC_MODEL", "").strip()
    claude = claude if "-" in claude else ""  # An alias such as `opus` is no model's id.
    for cloud in ("bedrock", "vertex"):
        if is_on(f"CLAUDE_CODE_USE_{cloud.upper()}", environ):
            return f"{cloud}/{claude or PROVIDERS[cloud].models[0]}"
    for provider, model in key_providers(config).items():
        options = config.providers.get(provider, ProviderConfig())
        row = PROVIDERS.get(provider)
        variables = (options.api_key_env,) if options.api_key_env else row.key_envs if row else ()
        has_key = options.api_key_command or any(environ.get(v, "").strip() for v in variables)
        if model and has_key:
            return f"anthropic/{claude}" if claude and provider == "anthropic" else model
    return None


def key_providers(config: Config) -> dict[str, str]:
    """The providers that take a key, each with its default model as PROVIDER/ID.

    The default of a provider from config is its first entry under `[models]`, or else empty.
    """
    rows = {name: row for name, row in PROVIDERS.items() if row.models and row.key_envs}
    defaults = {name: f"{name}/{row.models[0]}" for name, row in rows.items()}
    for name, options in config.providers.items():
        keyed = options.api_key_env or options.api_key_command
        if keyed and (name not in defaults or (options.base_url and rows[name].url_env is None)):
            defaults[name] = next((m for m in config.models if m.startswith(f"{name}/")), "")
    return defaults


async def list_models(
    config: Config, environ: Mapping[str, str], detect: bool, now: ModelSetting | None = None
) -> list[ModelChoice]:
    """The rows of the model picker. `detect` also asks servers, among them that of `now`."""
    from engine.providers.choices import hosted_choices, served_choices
    from engine.providers.local.catalog import local_choices

    sources = [hosted_choices(config, environ), asyncio.to_thread(local_choices)]
    if detect:
        sources.append(served_choices(config, environ, now))
    rows: dict[str, ModelChoice] = {}
    for choice in chain(*await asyncio.gather(*sources)):
        if choice.name not in rows or rows[choice.name].input_price is None:
            rows[choice.name] = choice
    return list(rows.values())


def _split_name(name: str, config: Config) -> tuple[str, str]:
    prefix, slash, model_id = (part.strip() for part in name.partition("/"))
    providers = provider_names(config)
    if not (prefix and model_id and model_id.isprintable()):
        known = well_known_models()
        hint = _suggestion(prefix + slash, [*known, *config.models])
        raise UsageError(
            f"{name!r} is not a model name: write PROVIDER/ID, as in {known[0]}.{hint}"
        )
    for provider in (prefix, prefix.lower()):
        if provider in providers:
            return provider, model_id
    raise UsageError(
        f"There is no provider {prefix!r}.{_suggestion(prefix, providers)} Use one of "
        f"{', '.join(providers)}, or add it under [providers] in config.toml."
    )


def _suggestion(word: str, known: list[str]) -> str:
    from engine.config.diagnose import near_miss

    nearest = near_miss(word, known, cutoff=0.6)
    return f" Did you mean {nearest}?" if nearest else ""
