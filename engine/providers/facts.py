"""A model's context window and price, gathered in the background."""

import asyncio

from engine.config.models import ModelConfig
from engine.protocol.items import Usage
from engine.providers import prices
from engine.providers.endpoint import Endpoint
from engine.providers.model import DEFAULT_CONTEXT_WINDOW
from engine.providers.served import Get, served_limits


class Facts:
    def __init__(self, endpoint: Endpoint, model_id: str, config: ModelConfig) -> None:
        self.served_window: int | None = None
        self.served_output: int | None = None
        self.trims = endpoint.provider == "ollama"
        self._endpoint = endpoint
        self._model_id = model_id
        self._config = config
        given = config.context_window and config.price
        self._query = None if given else prices.query_for(endpoint, model_id)
        self._listing: prices.Listing | None = None
        self._pricing: asyncio.Task[None] | None = None
        self._asking: asyncio.Task[None] | None = None

    @property
    def context_window(self) -> int:
        return self.known_window or DEFAULT_CONTEXT_WINDOW

    @property
    def known_window(self) -> int | None:
        if self.trims and self.served_window:  # Whatever the config says, no more is read.
            return min(self.served_window, self._config.context_window or self.served_window)
        listed = self._listing.context_window if self._listing else None
        return self._config.context_window or self.served_window or listed

    @property
    def price_step(self) -> int | None:
        if self._config.context_window or self._config.price or not self._listing:
            return None
        return next((start for start, _ in self._listing.tiers if start), None)

    def cost(self, usage: Usage) -> float | None:
        price = self._config.price or (self._listing and self._listing.price(usage.prompt_tokens))
        if price:
            return prices.cost_of(usage, price)
        return None if self._endpoint.billed else 0.0

    def search_fees(self, searches: int) -> float:
        price = self._config.price or (self._listing and self._listing.price())
        return searches * price.searches / 1000 if price else 0

    async def gather(self, get: Get) -> None:
        """Read what is cached, and start finding out the rest."""
        if self._query and self._listing is None:
            cached = await asyncio.to_thread(prices.cached_listings)
            self._listing = self._listing or cached.get(self._query.key)
        self._start_pricing()
        if self._asking is None:
            self._start_asking(get)

    async def ask_again(self, get: Get) -> None:
        self._start_asking(get)
        await self.server_answered()

    async def priced(self) -> None:
        self._start_pricing()
        if self._pricing and not self._pricing.done() and not self._config.price:
            await asyncio.wait([self._pricing])

    async def server_answered(self) -> None:
        """Wait for a question that is on its way to the server."""
        if self._asking and not self._asking.done():
            await asyncio.wait([self._asking])

    async def aclose(self) -> None:
        tasks = [task for task in (self._pricing, self._asking) if task]
        self._pricing = self._asking = None
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start_pricing(self) -> None:
        if self._query and self._listing is None and self._pricing is None:
            self._pricing = asyncio.create_task(self._look_up(self._query))

    def _start_asking(self, get: Get) -> None:
        needed = not self._config.context_window or self.trims or self._endpoint.wire == "anthropic"
        if needed and (self._asking is None or self._asking.done()):
            self._asking = asyncio.create_task(self._ask(get))

    async def _look_up(self, query: prices.Query) -> None:
        self._listing = (await prices.look_up([query])).get(query.key)

    async def _ask(self, get: Get) -> None:
        limits = await served_limits(self._endpoint, self._model_id, get)
        self.served_output, self.trims = limits.output, limits.trims
        # Ollama's is that of the model as it is loaded now.
        self.served_window = limits.window if limits.trims else self.served_window or limits.window
