"""A model behind an HTTP API."""

import asyncio
import contextlib
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec import structs

from engine.config.models import ModelConfig, WireName
from engine.protocol.items import Usage
from engine.protocol.stream import Notice, Retrying
from engine.providers.access import Access
from engine.providers.body import BodyBuilder
from engine.providers.draft import Draft
from engine.providers.endpoint import Endpoint
from engine.providers.facts import Facts
from engine.providers.failures import LONGEST_WAIT, Failure
from engine.providers.guiding import guide
from engine.providers.model import (
    ContextOverflow,
    Emit,
    ModelError,
    Reply,
    Report,
    Request,
)
from engine.providers.printed_calls import printed_call
from engine.providers.remedies import remedy_for
from engine.providers.search import searches_made
from engine.providers.traits import IMAGE_TYPES, PDF, traits_of
from engine.providers.wires.base import Wire
from engine.providers.wires.chat import Chat, is_openrouter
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
_RETRIES_IF_NEVER_UP = 3  # on this machine, where it has more likely not been started
_SMALL_WINDOW = 16_000
_MORE_WINDOW = "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more"


class HttpModel:
    def __init__(self, endpoint: Endpoint, model_id: str, config: ModelConfig) -> None:
        self.name = f"{endpoint.provider}/{model_id}"
        self._access = access_to(endpoint, model_id)
        self._config, endpoint = config, self._endpoint
        traits = traits_of(endpoint, model_id, config)
        wire = WIRES[endpoint.wire](endpoint, model_id, traits)
        self._bodies = BodyBuilder(wire, self._access.envelope())
        self.patches, self.compact = traits.patches, traits.small
        self._facts = Facts(endpoint, model_id, config)
        self._connection: Connection | None = None
        self._told_withheld: set[str] = set()  # by conversation
        self._told_small = self._has_answered = False

    @property
    def _endpoint(self) -> Endpoint:
        return self._access.endpoint

    @property
    def knows_window(self) -> bool:
        return self._facts.known_window is not None

    @property
    def context_window(self) -> int:
        return self._facts.context_window

    @property
    def price_step(self) -> int | None:
        return self._facts.price_step

    def pending_download(self) -> str | None:
        return None

    async def prepare(self, report: Report) -> None:
        await self._access.key()
        await self._connect()
        await self._facts.gather(self._get)

    async def warm(self, request: Request) -> None:
        await self._bodies.wire.pictures.scale_ahead(request.items)
        self._bodies.build(request)
        await self._facts.server_answered()  # whose socket will serve
        with contextlib.suppress(ModelError):
            await (await self._connect()).open()

    async def complete(self, request: Request, emit: Emit) -> Reply:
        if limit := await self._output_limit():
            request = structs.replace(request, max_tokens=min(limit, request.max_tokens or limit))
        withheld = self._bodies.wire.traits.searches and request.tools and not request.may_search
        if withheld and request.cache_key not in self._told_withheld:
            self._told_withheld.add(request.cache_key)
            emit([Notice("Web search is off: a rule or hook covers it, and could not check it.")])
        guided = self.compact and request.tools and self._endpoint.wire == "openai-chat"
        reply = await (guide(self._retry, request, emit) if guided else self._retry(request, emit))
        await self.priced()
        if self._config.price or not is_openrouter(self._endpoint):
            reply = structs.replace(reply, charged=None)  # Others' unit is unknown.
        if reply.stop == "end" and (tool := printed_call(reply.item, request.tools)):
            why = (
                f"{self.name} wrote a call to {tool} as text, so nothing was run. Turn on the "
                "server's tool calling (llama.cpp: --jinja; vLLM: --enable-auto-tool-choice and "
                "--tool-call-parser), or choose another model with /model."
            )
            reply = structs.replace(reply, stop="unknown", why=why)
        return structs.replace(reply, fees=self._facts.search_fees(searches_made(reply.item)))

    async def priced(self) -> None:
        await self._facts.priced()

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
            await self._access.key()
            connection = await asyncio.to_thread(open_connection, self._endpoint)
            # A loser of this race has opened no socket, so it needs no closing.
            self._connection = self._connection or connection
        return self._connection

    async def _get(self, url: str) -> Any:
        with contextlib.suppress(ModelError):
            if self._access.lists_models:
                headers = self._access.headers(type(self._bodies.wire), await self._access.key())
                return await (await self._connect()).get(url, headers, _METADATA_TIMEOUT)
        return None

    async def _output_limit(self) -> int | None:
        if self._config.max_output_tokens or self._endpoint.wire != "anthropic":
            return self._config.max_output_tokens
        if not self._bodies.wire.traits.max_output:
            await self._facts.server_answered()
        return self._facts.served_output

    async def _retry(self, request: Request, emit: Emit) -> Reply:
        attempt, first = 0, self._bodies
        notices: list[Notice] = []
        while True:
            key, bodies = await self._access.key(), self._bodies
            try:
                reply = await self._attempt(request, key, emit)
            except Failure as failure:
                reason = self._access.without_secrets(str(failure), key)
                # Another request may have met the same refusal, and found the remedy.
                mended = self._bodies is not bodies and failure.cause != "passing"
                if mended or await self._adapt(failure, request, key, notices):
                    emit([Retrying(1, 1, 0, reason)])
                    continue
                attempt += 1
                delay, most = failure.delay(attempt), self._most_retries(failure, request)
                if attempt > most or delay > LONGEST_WAIT:
                    self._bodies = first  # What was given up has not helped.
                    raise self._explain(failure, reason) from None
                emit([Retrying(attempt, most, delay, reason)])
                await asyncio.sleep(delay)
            else:
                if notices:
                    emit(notices)
                return reply

    def _most_retries(self, failure: Failure, request: Request) -> int:
        self._has_answered = self._has_answered or failure.cause != "unreachable"
        if failure.cause not in ("passing", "unreachable"):
            return 0
        if self._endpoint.loopback and not self._has_answered:
            return min(request.retries, _RETRIES_IF_NEVER_UP)
        return min(request.retries, failure.most_retries or request.retries)

    async def _attempt(self, request: Request, key: str | None, emit: Emit) -> Reply:
        connection = await self._connect()
        await self._bodies.wire.pictures.scale_ahead(request.items)
        wire, body = self._bodies.wire, self._bodies.build(request)
        if self._would_be_cut(body.data):
            await self._check_window(body.data, emit)
        draft = Draft(self._endpoint.provider, request.items)
        outgoing = self._access.post(type(wire), key, body.data)
        try:
            await connection.stream(outgoing, wire.parser(draft), emit, request.on_http)
            self._access.keys.accepted()
            reply, self._has_answered = draft.finish(body.binding), True
            if not (draft.explained or reply.item.calls or reply.item.text.strip()):
                raise Failure("passing", "the reply was empty")
        except Failure:
            if request.on_discarded and draft.usage != Usage():
                request.on_discarded(draft.usage)
            raise
        if self._facts.trims:  # Its window is known only once a request has loaded the model.
            await self._check_window(body.data, emit, replied=True)
        return reply

    def _would_be_cut(self, body: bytes) -> bool:
        if not (self._facts.trims and (window := self._facts.served_window)):
            return False
        text = re.sub(rb";base64,[\w+/=]+", b"", body)
        digits = len(text) - len(text.translate(None, b"0123456789"))  # often a token each
        return len(text) // 4 + digits // 2 > window

    async def _check_window(self, body: bytes, emit: Emit, *, replied: bool = False) -> None:
        """Ollama drops the start of a prompt that is too long, and answers the rest."""
        await self._facts.ask_again(self._get)
        if not (window := self._facts.served_window):
            return
        if self._would_be_cut(body):
            reason = f"Ollama reads only {window:,} tokens, and drops the rest"
            if replied:
                emit([Retrying(1, 1, 0, reason)])
            message = f"The conversation is too long for {self.name}: {reason}. {_MORE_WINDOW}."
            raise ContextOverflow(message, window)
        if window < _SMALL_WINDOW and not self._told_small:
            self._told_small = True
            emit([Notice(f"{self.name} has a window of only {window:,} tokens. {_MORE_WINDOW}.")])

    async def _adapt(
        self, failure: Failure, request: Request, key: str | None, notices: list[Notice]
    ) -> bool:
        """Learn from a refusal. True if that removed its cause, which each remedy does once."""
        match failure.cause:
            case "key":
                return await self._access.keys.has_another(key)
            case "reasoning" if self._bodies.drop_reasoning(request.items):
                return True
            case "overflow" if failure.window:
                self._facts.served_window = failure.window
        if remedy := remedy_for(failure, self._bodies.wire, request):
            self._bodies = self._bodies.on(remedy.wire)
            notices += [Notice(remedy.notice)] if remedy.notice else []
        return remedy is not None

    def _explain(self, failure: Failure, reason: str) -> ModelError:
        name, url = self.name, self._endpoint.base_url
        switch = "choose another model with /model"
        match failure.cause:
            case "overflow":
                message = f"The conversation is too long for {name}: {reason}."
                return ContextOverflow(f"{message} Use /compact or /new.", failure.window)
            case "key":
                message = f"{self._endpoint.provider} needs a valid API key: {reason}."
                return ModelError(f"{message} {self._access.keys.advice}")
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


def access_to(endpoint: Endpoint, model_id: str) -> Access:
    match endpoint.cloud:
        case "azure":
            from engine.providers.clouds.azure import Azure

            return Azure(endpoint, model_id)
        case "bedrock":
            from engine.providers.clouds.bedrock import Bedrock

            return Bedrock(endpoint, model_id)
        case "vertex":
            from engine.providers.clouds.vertex import Vertex

            return Vertex(endpoint, model_id)
    return Access(endpoint, model_id)


def open_connection(endpoint: Endpoint) -> "Connection":
    """Blocks, to import httpcore2 and load certificates."""
    from engine.providers.http.connection import Connection

    _load_backends()
    return Connection(endpoint)


@cache  # Each call would try Trio's anew, which is seldom installed.
def _load_backends() -> None:
    """httpcore2 would do so in its first request."""
    import anyio

    anyio.get_available_backends()
