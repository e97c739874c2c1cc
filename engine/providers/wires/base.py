"""What a wire format provides."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, ClassVar

from msgspec import structs

from engine.process.lines import LineSplitter
from engine.protocol.items import (
    AssistantItem,
    Attachment,
    Block,
    Item,
    ToolResult,
    ToolResultsItem,
    ToolSpec,
    Usage,
    UserItem,
)
from engine.providers.draft import Draft
from engine.providers.endpoint import Endpoint
from engine.providers.failures import Failure
from engine.providers.model import Request
from engine.providers.pictures import Pictures, files_in, files_of
from engine.providers.reminders import as_text
from engine.providers.repair import Message, is_blank
from engine.providers.traits import Traits

Json = dict[str, Any]

_LONGEST_EVENT = 32 * 2**20
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Parser(ABC):
    """Reads server-sent events into a draft. The bytes may be split anywhere."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.done = False  # the last event has arrived
        self._splitter = LineSplitter(_LONGEST_EVENT)
        self._data = bytearray()

    def feed(self, chunk: bytes) -> None:
        for line in self._splitter.feed(chunk):
            if line is None or len(self._data) + len(line) > _LONGEST_EVENT:
                raise Failure("refused", "the stream has an event of over 32 MB")
            if not line:
                self._dispatch()
            elif line.startswith(b"data:"):
                self._data += line[5:] + b"\n"

    def close(self) -> None:
        """Some servers leave out the blank line after their last event."""
        self.feed(b"\n\n")

    def _dispatch(self) -> None:
        data = self._data.decode("utf-8", "replace").strip()
        self._data.clear()
        if not data or self.done:
            return
        if data == "[DONE]":
            self.end()
            return
        try:
            self.on_event(json.loads(data))
        except _MALFORMED as error:
            raise Failure("passing", f"the stream has a malformed event: {data[:200]}") from error

    def end(self) -> None:
        self.done = True
        self.draft.stop = self.draft.stop or "end"

    @abstractmethod
    def on_event(self, event: Json) -> None: ...


@dataclass(frozen=True, slots=True)
class Wire(ABC):
    """Builds the JSON of requests to one model."""

    endpoint: Endpoint
    model_id: str
    traits: Traits
    refused_media: frozenset[str] = frozenset()  # their data
    refused_fields: frozenset[str] = frozenset()  # as in `reasoning.summary`
    refused_tools: frozenset[str] = frozenset()
    pictures: Pictures = field(default_factory=Pictures, compare=False)

    path: ClassVar[str]
    parser: ClassVar[type[Parser]]
    history_field: ClassVar[str] = "messages"
    headers: ClassVar[dict[str, str]] = {}
    media_in_results: ClassVar[bool] = True
    preamble_fields: ClassVar[tuple[str, ...]] = ()  # the optional ones, which `options` lacks
    binds_reasoning: ClassVar[bool] = False  # it is valid only after the request that it answered

    @abstractmethod
    def options(self, request: Request) -> Json:
        """The fields that may change without spoiling the prompt cache."""

    @abstractmethod
    def preamble(self, system: str, tools: Sequence[ToolSpec]) -> tuple[Json, list[Json]]:
        """The fields, and the messages, that come before the history."""

    @abstractmethod
    def messages(self, message: Message, with_reasoning: bool) -> list[Json]: ...

    def fields(self, request: Request) -> Json:
        """The options, less those that the server has refused."""
        if limit := self.traits.refused_over:
            request = structs.replace(request, max_tokens=min(limit, request.max_tokens or limit))
        fields = self.options(request)
        for path in self.refused_fields:
            outer, _, name = path.rpartition(".")
            if not outer:
                fields.pop(name, None)
            elif outer in fields:
                fields[outer] = {k: v for k, v in fields[outer].items() if k != name}
        return fields

    def sends(self, path: str, request: Request) -> bool:
        if path in self.preamble_fields:
            return path not in self.refused_fields
        outer, _, name = path.rpartition(".")
        fields = self.fields(request)
        return name in (fields.get(outer, ()) if outer else fields)

    def offered(self, tools: Sequence[ToolSpec]) -> tuple[ToolSpec, ...]:
        return tuple(t for t in tools if self.traits.tools and t.name not in self.refused_tools)

    def results(self, results: ToolResultsItem, reply: AssistantItem) -> list[Json]:
        """For a wire on which a result's form depends on its call."""
        return self.messages(results, False)

    def own(self, block: Block) -> Json:
        """The block's opaque fields, if this provider made them."""
        return (block.opaque or {}) if block.provider == self.endpoint.provider else {}

    def suspect_media(self, items: Sequence[Item]) -> frozenset[str]:
        """What to leave out after a refusal: the media since the last reply, or else all."""
        newest = takewhile(lambda item: not isinstance(item, AssistantItem), reversed(items))
        return frozenset(self._sent_media(newest) or self._sent_media(items))

    def oldest_media(self, items: Sequence[Item]) -> frozenset[str]:
        """Half of them, so that the next few do not each cost a refusal and the cache."""
        sent = self._sent_media(items)
        return frozenset(sent[: (len(sent) + 1) // 2])

    def _sent_media(self, items: Iterable[Item]) -> list[str]:
        files = files_in(items)
        return [file.data for file in files if file.data and file.data not in self.refused_media]

    def content(self, source: UserItem | ToolResult) -> Iterator[str | Attachment]:
        """Text, and the media that the model can take. Other media become a note."""
        text = source.text if isinstance(source, UserItem) else source.content
        if not is_blank(text):
            yield text
        for file in files_of(source):
            name = file.name or file.path or "attachment"
            if not file.data:
                yield as_text(file)
            elif file.data in self.refused_media:
                yield f"[{name} is left out: the server refused it as damaged, large or surplus.]"
            elif self.traits.takes(file.media_type):
                yield self.pictures.fitted(Attachment(name, file.media_type.lower(), file.data))
            else:
                yield f"[{name} ({file.media_type}) is left out: this model cannot take it.]"


def data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{file.data}"


def only_text(parts: Sequence[str | Attachment]) -> str | None:
    """The parts as one string, which every compatible server takes, unless there are media."""
    texts = [part for part in parts if isinstance(part, str)]
    return "\n\n".join(texts) if len(texts) == len(parts) else None


def count(table: Json | None, key: str) -> int:
    return max(0, int((table or {}).get(key) or 0))


def openai_usage(usage: Json, sent: str, made: str) -> Usage:
    """OpenAI counts cached tokens as part of the input."""
    details = usage.get(f"{sent}_details")
    read = count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
    written = count(details, "cache_write_tokens")
    # Gemini's thinking shows only in the total.
    output = max(count(usage, made), count(usage, "total_tokens") - count(usage, sent))
    return Usage(max(0, count(usage, sent) - read - written), output, read, written)
