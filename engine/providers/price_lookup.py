"""The child process of `prices`: queries as JSON in its argument, listings as JSON on stdout."""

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
# Used only while genai-prices lacks them. The cache rates are Anthropic's usual 0.1 and 1.25 times.
_TOO_NEW = {
    "claude-sonnet-5-6": Listing(1_000_000, ((0, Price(2, 10, 0.2, 2.5)),)),
    "claude-opus-5-6": Listing(1_000_000),
}


def _find(query: Query) -> Listing:
    # By the server's address first: each host has prices of its own.
    for url in dict.fromkeys((query.base_url or None, None)):
        try:
            return _listing(get_snapshot().find_provider_model(query.model_id, None, None, url)[1])
        except LookupError:
            continue
    return _TOO_NEW.get(query.model_id, Listing())


def _listing(model: ModelInfo) -> Listing:
    prices = vars(model.get_prices(datetime.now(UTC)))
    rates = {name: prices[key] for name, key in _RATES.items() if prices.get(key) is not None}
    if not {"input", "output"} <= rates.keys():
        return Listing(model.context_window)
    tiered = [rate for rate in rates.values() if isinstance(rate, TieredPrices)]
    starts = sorted({0, *(tier.start for rate in tiered for tier in rate.tiers)})
    tiers = ((n, Price(**{name: _at(rate, n) for name, rate in rates.items()})) for n in starts)
    return Listing(model.context_window, tuple(tiers))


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
