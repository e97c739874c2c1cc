"""Prices and context windows from genai-prices.

One look-up there costs 215 ms and 20 MB, so a child process makes it and the answers are cached.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from engine import paths
from engine.config.models import Price
from engine.process.piped import PipedChild
from engine.protocol.base import Data
from engine.protocol.items import Usage
from engine.providers.endpoint import Endpoint

_FRESH_FOR = 7 * 86_400
_LOOKUP_TIMEOUT = 10
_HOSTED_ONLY = r"claude-|gemini-|gpt-\d|o\d"


class Query(Data):
    model_id: str
    base_url: str

    @property
    def key(self) -> str:
        return f"{self.model_id} {self.base_url}"


class Listing(Data):
    """What is published about a model. An empty one records a miss."""

    context_window: int | None = None
    # Each price holds for prompts longer than its number of tokens.
    tiers: tuple[tuple[int, Price], ...] = ()
    looked_up: float = 0

    def price(self, prompt_tokens: int = 0) -> Price | None:
        reached = [price for start, price in self.tiers if not start or prompt_tokens > start]
        return reached[-1] if reached else None


def cost_of(usage: Usage, price: Price) -> float:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    return (
        usage.input_tokens * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_input_tokens * read
        + usage.cache_creation_input_tokens * write
    ) / 1e6


def query_for(endpoint: Endpoint, model_id: str) -> Query | None:
    """None for open weights on this machine: a host's price and window do not apply to them."""
    if not endpoint.billed or (endpoint.loopback and not re.match(_HOSTED_ONLY, model_id)):
        return None
    usual = "https://bedrock-runtime.us-east-1.amazonaws.com" * (endpoint.cloud == "bedrock")
    return Query(model_id, usual or ("" if endpoint.loopback else endpoint.base_url))


def cached_listings() -> dict[str, Listing]:
    """Blocks."""
    try:
        listings = msgspec.json.decode(_cache_path().read_bytes(), type=dict[str, Listing])
    except (OSError, ValueError, msgspec.DecodeError):
        return {}
    oldest = time.time() - _FRESH_FOR
    return {key: listing for key, listing in listings.items() if listing.looked_up > oldest}


async def look_up(queries: Sequence[Query]) -> dict[str, Listing]:
    """Listings by `Query.key`. Some are missing if the look-up itself fails."""
    listings = await asyncio.to_thread(cached_listings)
    if missing := [query for query in queries if query.key not in listings]:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            listings |= await _ask_child(missing)
            await asyncio.to_thread(_save, listings)
    return listings


def _cache_path() -> Path:
    return paths.cache_dir() / "prices.json"


def _save(listings: dict[str, Listing]) -> None:
    with paths.locked(_cache_path().with_suffix(".lock")):
        paths.write_private(_cache_path(), msgspec.json.encode(cached_listings() | listings))


async def _ask_child(queries: Sequence[Query]) -> dict[str, Listing]:
    argv = (
        *paths.PYTHON,
        "-m",
        "engine.providers.price_lookup",
        msgspec.json.encode(queries).decode(),
    )
    output = bytearray()
    await PipedChild(output.extend).run(argv, timeout=_LOOKUP_TIMEOUT)
    return msgspec.json.decode(output, type=dict[str, Listing])
