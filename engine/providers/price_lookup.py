"""The child process of `prices`: queries as JSON in its argument, listings as JSON on stdout."""

import re
import sys
import time
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, TieredPrices
from msgspec.structs import replace

from engine.config.models import Price
from engine.providers.prices import Listing, Query

_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "searches": "web_searches_kcount",
}
_GEMINI_WINDOW = 1_048_576  # genai-prices gives none for the Pro models
_GPT_OUTPUT = 128_000  # From GPT-5 on, this much of the listed window is kept for the reply.


def _find(query: Query) -> Listing:
    # By the server's address first: each host has prices of its own.
    for url in dict.fromkeys((query.base_url or None, None)):
        try:
            return _listing(get_snapshot().find_provider_model(query.model_id, None, None, url)[1])
        except LookupError:
            continue
    return Listing()


def _input_limit(model: ModelInfo) -> int | None:
    name, window = model.id.rpartition("/")[2], model.context_window
    if window and window >= 400_000 and re.match(r"gpt-[5-9]", name):
        return window - _GPT_OUTPUT
    return window or (_GEMINI_WINDOW if re.match(r"gemini-[2-9].*-pro", name) else None)


def _listing(model: ModelInfo) -> Listing:
    prices = vars(model.get_prices(datetime.now(UTC)))
    rates = {name: prices[key] for name, key in _RATES.items() if prices.get(key) is not None}
    if not {"input", "output"} <= rates.keys():
        return Listing(_input_limit(model))
    tiered = [rate for rate in rates.values() if isinstance(rate, TieredPrices)]
    starts = sorted({0, *(tier.start for rate in tiered for tier in rate.tiers)})
    tiers = ((n, Price(**{name: _at(rate, n) for name, rate in rates.items()})) for n in starts)
    return Listing(_input_limit(model), tuple(tiers))


def _at(rate: Decimal | TieredPrices, start: int) -> float:
    if not isinstance(rate, TieredPrices):
        return float(rate)
    return float([rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1])


def main() -> None:
    queries = msgspec.json.decode(sys.argv[1], type=list[Query])
    listings = {query.key: replace(_find(query), looked_up=time.time()) for query in queries}
    sys.stdout.buffer.write(msgspec.json.encode(listings))


if __name__ == "__main__":
    main()
