"""The rows of the model picker."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import chain

from engine.config.models import ModelConfig
from engine.config.schema import Config
from engine.errors import TillerError
from engine.protocol.settings import ModelSetting
from engine.protocol.views import ModelChoice
from engine.providers import prices
from engine.providers.access import Access
from engine.providers.endpoint import Endpoint
from engine.providers.http_model import WIRES, open_connection
from engine.providers.keys import has_key, lacks_key
from engine.providers.served import served_models, served_window
from engine.providers.table import (
    LOCAL,
    PROVIDERS,
    Provider,
    endpoint_of,
    provider_names,
    well_known_models,
)

_DETECT_TIMEOUT = 1.0
_ASK_TIMEOUT = 3.0
_NO_CHAT = r"embed|rerank|whisper|transcribe|tts|dall-e|moderation|-ocr|realtime"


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
    ready = {name: not lacks_key(endpoint) for name, endpoint in by_provider.items()}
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
                note="" if ready[endpoint.provider] else f"needs {endpoint.key_envs[0]}",
                ready=ready[endpoint.provider],
            )
        )
    return choices


async def served_choices(
    config: Config, environ: Mapping[str, str], now: ModelSetting | None
) -> list[ModelChoice]:
    """The models of servers on this machine, and of those that the user has set up or is using."""
    current = now.model.partition("/")[0].lower() if now else ""
    asked = []
    for name in provider_names(config):
        url = now.base_url if now and name == current else None
        row = PROVIDERS.get(name, Provider(""))
        with suppress(TillerError):
            endpoint = endpoint_of(name, config, environ, url)
            # At the address of a vendor whose models are well known, there is nothing to learn.
            unlisted = len(row.models) == 1 or endpoint.base_url != row.base_url
            chosen = name == current or name in config.providers
            keyed = bool(endpoint.key_variables) and name != "openai-chat"
            if row.server or (unlisted and (chosen or keyed) and not endpoint.cloud):
                asked.append(_ask(endpoint, row.server, url, trusted=chosen or not row.server))
    return list(chain(*await asyncio.gather(*asked)))


async def _ask(
    endpoint: Endpoint, server: str, base_url: str | None, *, trusted: bool
) -> list[ModelChoice]:
    """No key goes to a port that the user has not named: anything may be listening there."""
    access = Access(endpoint)
    try:
        async with asyncio.timeout(_ASK_TIMEOUT):
            key = await access.key() if trusted and has_key(endpoint) else None
        connection = await asyncio.to_thread(open_connection, endpoint)
    except (TillerError, TimeoutError):
        return []
    timeout = _DETECT_TIMEOUT if endpoint.loopback else _ASK_TIMEOUT
    get = partial(
        connection.get, headers=access.headers(WIRES[endpoint.wire], key), timeout=timeout
    )
    try:
        listed = await served_models(endpoint, get)
        models = [each for each in listed if each.id and not re.search(_NO_CHAT, each.id.lower())]
        windows = await asyncio.gather(*(served_window(endpoint, each, get) for each in models))
    finally:
        await connection.aclose()
    note = f"running in {server}" if server else f"at {endpoint.host}"
    return [
        ModelChoice(f"{endpoint.provider}/{model.id}", window, note=note, base_url=base_url)
        for model, window in zip(models, windows, strict=True)
    ]
