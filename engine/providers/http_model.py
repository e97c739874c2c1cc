"""A model behind an HTTP API."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from msgspec import structs

from engine.config.models import ModelConfig, WireName
from engine.protocol.items import Usage
from engine.protocol.stream import Notice, Retrying
from engine.providers.body import BodyBuilder
from engine.providers.draft import Draft
from engine.providers.endpoint import Endpoint
from engine.providers.facts import Facts
from engine.providers.failures import LONGEST_WAIT, Failure
from engine.providers.keys import KeySource
from engine.providers.model import (
    ContextOverflow,
    Emit,
    ModelError,
    Reply,
    Report,
    Request,
)
from engine.providers.search import searches_made
from engine.providers.traits import IMAGE_TYPES, PDF, traits_of
from engine.providers.wires.base import Wire
from engine.providers.wires.chat import Chat
from engine.providers.wires.messages import Messages
from engine.providers.wires.responses import Responses
from engine.text import duration

if TYPE_CHECKING:
    from engine.providers.http.connection import Connection

WIRES: dict[WireName, type[Wire]] = {
    "anthropic": Messages,
    "openai": Responses,
    "openai-chat": Chat,
}

_METADATA_TIMEOUT = 5


class HttpModel:
    def __init__(
        self,
        endpoint: Endpoint,
        model_id: str,
        config: ModelConfig,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.name = f"{endpoint.provider}/{model_id}"
        self.compact = config.short_prompt
        self._endpoint = endpoint
        self._config = config
        self._keys = KeySource(endpoint, environ or {})
        traits = traits_of(endpoint, model_id, config)
        self._bodies = BodyBuilder(WIRES[endpoint.wire](endpoint, model_id, traits))
        self.patches = traits.patches
        self._facts = Facts(endpoint, model_id, config)
        self._connection: Connection | None = None
        self._told_withheld: set[str] = set()  # by conversation

    @property
    def context_window(self) -> int:
        return self._facts.context_window

    def pending_download(self) -> str | None:
        return None

    async def prepare(self, report: Report) -> None:
        await self._keys.get()
        await self._connect()
        await self._facts.gather(self._get)

    async def warm(self, request: Request) -> None:
        self._bodies.build(request)
        await self._facts.server_answered()  # whose socket will serve
        with contextlib.suppress(ModelError):
            await (await self._connect()).open()

    async def complete(self, request: Request, emit: Emit) -> Reply:
        if limit := self._config.max_output_tokens:
            request = structs.replace(request, max_tokens=min(limit, request.max_tokens or limit))
        withheld = self._bodies.wire.traits.searches and request.tools and not request.may_search
        if withheld and request.cache_key not in self._told_withheld:
            self._told_withheld.add(request.cache_key)
            emit([Notice("Web search is off: a rule or hook covers it, and could not check it.")])
        reply = await self._retry(request, emit)
        await self._facts.after_reply(self._get)
        return structs.replace(reply, fees=self._facts.search_fees(searches_made(reply.item)))

    def cost(self, usage: Usage) -> float | None:
        return self._facts.cost(usage)

    def refuses(self, media_type: str) -> str | None:
        media_type = media_type.lower()
        if media_type.startswith("text/") or self._bodies.wire.traits.takes(media_type):
            return None
        if media_type != PDF and media_type not in IMAGE_TYPES:
            return f"Models cannot take {media_type}. Attach text, PNG, JPEG, GIF, WebP or PDF."
        what, setting = ("PDFs", "pdfs") if media_type == PDF else ("images", "images")
        return (
            f"{self.name} cannot take {what}. Choose another model with /model, or if it can, "
            f'set {setting} = true under [models."{self.name}"] in config.toml.'
        )

    async def aclose(self) -> None:
        await self._facts.aclose()
        if connection := self._connection:
            self._connection = None
            await connection.aclose()

    async def _connect(self) -> "Connection":
        if self._connection is None:
            connection = await asyncio.to_thread(open_connection, self._endpoint)
            # A loser of this race has opened no socket, so it needs no closing.
            self._connection = self._connection or connection
        return self._connection

    def _headers(self, key: str | None) -> dict[str, str]:
        return self._bodies.wire.headers | ({"authorization": f"Bearer {key}"} if key else {})

    async def _get(self, url: str) -> Any:
        with contextlib.suppress(ModelError):
            headers = self._headers(await self._keys.get())
            return await (await self._connect()).get(url, headers, _METADATA_TIMEOUT)
        return None

    async def _retry(self, request: Request, emit: Emit) -> Reply:
        attempt = 0
        while True:
            key = await self._keys.get()
            try:
                return await self._attempt(request, key, emit)
            except Failure as failure:
                reason = str(failure).replace(key, "[key]") if key and key[7:] else str(failure)
                if await self._adapt(failure, request, key):
                    emit([Retrying(1, 1, 0, reason)])
                    continue
                attempt += 1
                delay = failure.delay(attempt)
                may_pass = failure.cause in ("passing", "unreachable") and delay <= LONGEST_WAIT
                if not may_pass or attempt > request.retries:
                    raise self._explain(failure, reason) from None
                emit([Retrying(attempt, request.retries, delay, reason)])
                await asyncio.sleep(delay)

    async def _attempt(self, request: Request, key: str | None, emit: Emit) -> Reply:
        connection = await self._connect()
        wire, body = self._bodies.wire, self._bodies.build(request)
        draft = Draft(self._endpoint.provider, request.items)
        headers, parser = self._headers(key), wire.parser(draft)
        await connection.stream(wire.path, headers, body.data, parser, emit, request.on_http)
        reply = draft.finish(body.binding)
        if reply.stop == "end" and not reply.item.calls and not reply.item.text.strip():
            raise Failure("passing", "the reply was empty")
        return reply

    async def _adapt(self, failure: Failure, request: Request, key: str | None) -> bool:
        """Learn from a refusal. True if that removed its cause, which each remedy does once."""
        wire = self._bodies.wire
        match failure.cause:
            case "key":
                return await self._keys.has_another(key)
            case "reasoning":
                return self._bodies.drop_reasoning(request.items)
            case "overflow" if failure.window:
                self._facts.served_window = failure.window
            case "images" if wire.traits.images:
                # Otherwise one picture in the history would end the session.
                traits = structs.replace(wire.traits, images=False)
                self._bodies = BodyBuilder(replace(wire, traits=traits))
                return True
            case "media" if suspects := wire.suspect_media(request.items):
                refused = wire.refused_media | suspects
                self._bodies = BodyBuilder(replace(wire, refused_media=refused))
                return True
            case "search" if wire.traits.searches and request.tools and request.may_search:
                traits = structs.replace(wire.traits, searches=False)
                self._bodies = BodyBuilder(replace(wire, traits=traits))
                return True
        return False

    def _explain(self, failure: Failure, reason: str) -> ModelError:
        name, url = self.name, self._endpoint.base_url
        switch = "choose another model with /model"
        match failure.cause:
            case "overflow":
                message = f"The conversation is too long for {name}: {reason}."
                return ContextOverflow(f"{message} Use /compact or /new.", failure.window)
            case "key":
                message = f"{self._endpoint.provider} needs a valid API key: {reason}."
                return ModelError(f"{message} {self._keys.advice}")
            case "unreachable":
                way_out = f"Check that the server is running and the URL is right, or {switch}."
                return ModelError(f"Cannot reach {url}: {reason}. {way_out}")
            case "not_found":
                way_out = f"Check the model's name and the base URL, or {switch}."
                return ModelError(f"{name} was not found at {url}: {reason}. {way_out}")
            case "quota":
                return ModelError(f"{name} is out of quota: {reason}. Add credit, or {switch}.")
            case "passing" if failure.wait and failure.wait > LONGEST_WAIT:
                wait = f"The server asks for a wait of {duration(failure.wait)}"
                return ModelError(f"{name} failed: {reason}. {wait}. Try again then, or {switch}.")
            case "passing":
                return ModelError(f"{name} failed: {reason}. Try again, or {switch}.")
        return ModelError(f"{name} refused the request: {reason}. Fix that, or {switch}.")


def open_connection(endpoint: Endpoint) -> "Connection":
    """Blocks, to import httpcore2 and load certificates."""
    from engine.providers.http.connection import Connection

    return Connection(endpoint)
