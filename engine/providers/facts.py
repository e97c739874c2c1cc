"""A model's context window and price, gathered in the background."""

import asyncio

from engine.config.models import ModelConfig
from engine.protocol.items import Usage
from engine.providers import prices
from engine.providers.endpoint import Endpoint
from engine.providers.model import DEFAULT_CONTEXT_WINDOW
from engine.providers.served import Get, served_window


class Facts:
    def __init__(self, endpoint: Endpoint, model_id: str, config: ModelConfig) -> None:
        self.served_window: int | None = None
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
        listed = self._listing and self._listing.context_window
        return self._config.context_window or self.served_window or listed or DEFAULT_CONTEXT_WINDOW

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

    async def after_reply(self, get: Get) -> None:
        """Wait until the reply can be priced."""
        # Ollama knows the window only once a request has loaded the model.
        if self._endpoint.provider == "ollama" and not self.served_window:
            self._start_asking(get)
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
        if not self._config.context_window and (self._asking is None or self._asking.done()):
            self._asking = asyncio.create_task(self._ask(get))

    async def _look_up(self, query: prices.Query) -> None:
        self._listing = (await prices.look_up([query])).get(query.key)

    async def _ask(self, get: Get) -> None:
        window = await served_window(self._endpoint, self._model_id, get)
        self.served_window = self.served_window or window
