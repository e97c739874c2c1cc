"""What a session needs of a model, whoever serves it."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from engine.errors import TillerError
from engine.protocol.base import Data
from engine.protocol.items import AssistantItem, Item, ToolSpec, Usage
from engine.protocol.stream import Delta
from engine.protocol.views import ModelChoice, Progress

DEFAULT_CONTEXT_WINDOW = 128_000

# "pause": send the history again. "unknown": any end that is not known to be a success.
Stop = Literal["end", "length", "refusal", "pause", "unknown"]


class ModelError(TillerError):
    """A request failed for good."""


class ContextOverflow(ModelError):
    """The request is larger than the model's window, which is `window` if the server said."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class ModelNotReady(ModelError):
    """The model could not be fetched or started. `alternatives` might work."""

    def __init__(self, message: str, alternatives: Sequence[ModelChoice] = ()) -> None:
        super().__init__(message)
        self.alternatives = tuple(alternatives)


class Request(Data):
    """`items` may be in any state: whatever a provider would refuse is repaired on the way out."""

    items: Sequence[Item]
    tools: Sequence[ToolSpec] = ()
    cache_key: str = ""
    reasoning: str = "default"
    retries: int = 3
    max_tokens: int | None = None
    # The reply is to be one call of one of these, where the server can hold a model to a schema.
    must_call: Sequence[ToolSpec] = ()
    # What to ask for the new text of a file, where such a call has only its path.
    dictation: Callable[[str], Sequence[Item]] | None = None
    stop_at: str = ""  # text at which Chat Completions is to end the reply
    may_search: bool = True  # if the provider has a web search of its own
    on_http: Callable[[str], None] | None = None  # told "POST /v1/messages 200 143 ms", no more
    on_discarded: Callable[[Usage], None] | None = None  # told what a failed attempt used


class Reply(Data):
    """A whole reply. Its call ids are unique within the request's history."""

    item: AssistantItem
    usage: Usage
    stop: Stop = "end"
    fees: float = 0  # US dollars besides its tokens, for the provider's searches
    why: str = ""  # of a refusal, or an unknown end
    charged: float | None = None  # US dollars in all, if the server said


Emit = Callable[[Sequence[Delta]], None]
Report = Callable[[Progress], None]


class Model(Protocol):
    """A subclass may leave out the methods that have nothing to do or to tell."""

    @property
    def name(self) -> str:
        """PROVIDER/ID."""

    @property
    def compact(self) -> bool:
        """Whether it needs the short system prompt and the few tools."""

    @property
    def patches(self) -> bool:
        """Whether it was trained to change files with `apply_patch`."""

    @property
    def context_window(self) -> int:
        """The best figure so far. It may change during `prepare`."""

    @property
    def knows_window(self) -> bool:
        """Whether `context_window` is more than a guess."""

    @property
    def price_step(self) -> int | None:
        """The size of prompt beyond which tokens cost more, unless the user has set a window."""

    def pending_download(self) -> str | None:
        """What `prepare` would download, with its size, in words. None if nothing."""
        return None

    async def prepare(self, report: Report) -> None:
        """Get ready without blocking the loop. Safe to call again, at once, or after a cancel."""
        return None

    async def warm(self, request: Request) -> None:
        """Do ahead of time what helps a request that will extend this one. Never fails."""
        return None

    async def complete(self, request: Request, emit: Emit) -> Reply:
        """Stream one reply, retrying where that helps. Cancelling closes the connection."""

    async def priced(self) -> None:
        """Wait until `cost` is as well informed as it will be."""
        return None

    def cost(self, usage: Usage) -> float | None:
        """US dollars, or None if the price is unknown."""
        return None

    def refuses(self, media_type: str) -> str | None:
        """Why it cannot take an attachment of this type, or None if it can."""

    async def aclose(self) -> None: ...


def reply_cost(model: Model, reply: Reply) -> float | None:
    if reply.charged is not None:
        return reply.charged
    cost = model.cost(reply.usage)
    return None if cost is None else cost + reply.fees
