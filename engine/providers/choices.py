"""The rows of the model picker."""

import asyncio
from collections.abc import Mapping
from functools import partial

from engine.config.models import ModelConfig
from engine.config.schema import Config
from engine.errors import TillerError
from engine.protocol.views import ModelChoice
from engine.providers import prices
from engine.providers.endpoint import Endpoint
from engine.providers.http_model import open_connection
from engine.providers.keys import lacks_key
from engine.providers.served import served_models, served_window
from engine.providers.table import LOCAL, PROVIDERS, endpoint_of, well_known_models

_DETECT_TIMEOUT = 1.0


async def hosted_choices(config: Config, environ: Mapping[str, str]) -> list[ModelChoice]:
    endpoints: dict[str, Endpoint] = {}
    for name in (*filter(None, [config.model]), *config.models, *well_known_models()):
        provider = name.partition("/")[0]
        if provider != LOCAL and (provider in PROVIDERS or provider in config.providers):
            try:
                endpoints[name] = endpoint_of(provider, config, environ)
            except TillerError:
                continue  # choosing it by name gives the reason
    queries = {name: prices.query_for(at, name.partition("/")[2]) for name, at in endpoints.items()}
    listings = await prices.look_up([query for query in queries.values() if query])
    by_provider = {endpoint.provider: endpoint for endpoint in endpoints.values()}
    ready = {name: not lacks_key(endpoint, environ) for name, endpoint in by_provider.items()}
    choices = []
    for name, endpoint in endpoints.items():
        query, settings = queries[name], config.models.get(name, ModelConfig())
        listing = listings.get(query.key if query else "", prices.Listing())
        price = settings.price or listing.price()
        choices.append(
            ModelChoice(
                name,
                settings.context_window or listing.context_window,
                price.input if price else None,
                price.output if price else None,
                note="" if ready[endpoint.provider] else f"needs {endpoint.key_env}",
                ready=ready[endpoint.provider],
            )
        )
    return choices


async def running_choices(config: Config, environ: Mapping[str, str]) -> list[ModelChoice]:
    """The models of an Ollama or llama.cpp server that is already running."""
    found = await asyncio.gather(
        _detect("Ollama", "ollama", config, environ),
        _detect("llama.cpp", "llamacpp", config, environ),
    )
    return [choice for choices in found for choice in choices]


async def _detect(
    server: str, provider: str, config: Config, environ: Mapping[str, str]
) -> list[ModelChoice]:
    try:
        endpoint = endpoint_of(provider, config, environ)
        connection = await asyncio.to_thread(open_connection, endpoint)
    except TillerError:
        return []
    # No key is sent: anything at all may be listening there.
    get = partial(connection.get, headers={}, timeout=_DETECT_TIMEOUT)
    try:
        models = [model for model in await served_models(endpoint, get) if model.id]
        windows = await asyncio.gather(*(served_window(endpoint, m.id, get) for m in models))
    finally:
        await connection.aclose()
    return [
        ModelChoice(
            f"{provider}/{model.id}",
            window,
            note=f"running in {server}",
        )
        for model, window in zip(models, windows, strict=True)
    ]
