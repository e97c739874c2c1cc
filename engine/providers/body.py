"""Request bodies, encoded one message at a time so that Enter costs only the new message."""

from collections.abc import Iterable
from dataclasses import replace
from hashlib import blake2b

from msgspec import structs

from engine.protocol.base import Data
from engine.protocol.items import AssistantItem, Item, ToolResultsItem, ToolSpec
from engine.providers.model import Request
from engine.providers.repair import Message, Repairer, Rules
from engine.providers.schemas import in_current_dialect
from engine.providers.wires.base import Json, Wire
from engine.surrogates import encode_json


class Body(Data):
    data: bytes
    binding: str  # a digest of the model, system text, tools and messages


class _Encoded(Data):
    message: Message
    data: bytes
    digest: str  # of everything up to and including this message


def _roll(digest: str, data: bytes) -> str:
    hasher = blake2b(digest.encode(), digest_size=12)
    hasher.update(data)
    return hasher.hexdigest()


class BodyBuilder:
    """Keeps the last request's messages, and reuses as many as the next one starts with."""

    def __init__(self, wire: Wire, envelope: Json | None = None) -> None:
        self.wire = wire
        self._envelope = envelope or {"model": wire.model_id, "stream": True}
        self._preamble: tuple[str, tuple[ToolSpec, ...], bool] | None = None
        self._repairer = Repairer(Rules())
        self._head = b""
        self._head_digest = ""
        self._encoded: list[_Encoded] = []
        self._refused: set[str | None] = set()  # the bindings of replies whose reasoning is void

    def on(self, wire: Wire) -> "BodyBuilder":
        """A builder for another wire, which leaves out the same reasoning."""
        other = BodyBuilder(wire, self._envelope)
        other._refused = set(self._refused)
        return other

    def build(self, request: Request) -> Body:
        wire, options = self.wire, self.wire.endpoint.options
        tools = wire.offered(request.tools)
        if wire.traits.searches and not request.may_search:
            wire = replace(wire, traits=structs.replace(wire.traits, searches=False))
        searcher = wire.endpoint.provider if tools and wire.traits.searches else None
        rules = Rules(bool(tools), wire.media_in_results, options.strict_alternation, searcher)
        if rules != self._repairer.rules:
            self._repairer = Repairer(rules)
        system, messages = self._repairer.repair(request.items)
        self._set_preamble(wire, system, tools)
        self._set_messages(messages)
        fields = self._envelope | wire.fields(request)
        # The history comes last, so that a body extends the one before it byte for byte.
        opening = encode_json(fields | options.extra_body)[:-1]
        history = b",".join([encoded.data for encoded in self._encoded])
        return Body(b"".join((opening, b",", self._head, history, b"]}")), self._encoded[-1].digest)

    def drop_reasoning(self, items: Iterable[Item]) -> bool:
        """Stop replaying the reasoning in these items. False if that changes nothing."""
        bindings = {item.binding for item in items if isinstance(item, AssistantItem)}
        if bindings <= self._refused:
            return False
        self._refused |= bindings
        self._encoded.clear()
        return True

    def _set_preamble(self, wire: Wire, system: str, tools: tuple[ToolSpec, ...]) -> None:
        if (system, tools, wire.traits.searches) == self._preamble:
            return
        current = [
            structs.replace(t, input_schema=in_current_dialect(t.input_schema)) for t in tools
        ]
        fields, leading = wire.preamble(system, current)
        head = encode_json(fields | {self.wire.history_field: leading})[1:-2]
        self._head = head + b"," if leading else head
        self._head_digest = _roll("", encode_json(self.wire.model_id) + head)
        self._preamble = (system, tools, wire.traits.searches)
        self._encoded.clear()

    def _set_messages(self, messages: list[Message]) -> None:
        kept = 0
        for encoded, message in zip(self._encoded, messages, strict=False):
            if encoded.message is not message and encoded.message != message:
                break
            kept += 1
        del self._encoded[kept:]
        digest = self._encoded[-1].digest if kept else self._head_digest
        for message in messages[kept:]:
            before = self._encoded[-1].message if self._encoded else None
            if isinstance(message, ToolResultsItem) and isinstance(before, AssistantItem):
                parts = self.wire.results(message, before)
            else:
                parts = self.wire.messages(message, self._replays(message, digest))
            data = encode_json(parts)[1:-1]
            digest = _roll(digest, data)
            self._encoded.append(_Encoded(message, data, digest))

    def _replays(self, message: Message, digest: str) -> bool:
        if not isinstance(message, AssistantItem) or message.binding in self._refused:
            return False
        return not self.wire.binds_reasoning or message.binding in (None, digest)
