"""What Tiller and its children say to each other, as JSON lines."""

from msgspec import Struct

from engine.providers.local.catalog import Source, Tuning


class InstallJob(Struct, frozen=True):
    source: Source
    target: str


class ServeJob(Struct, frozen=True):
    path: str
    key: str
    tuning: Tuning


class Working(Struct, frozen=True, tag=True):
    text: str
    done: int | None = None
    total: int | None = None


class Failure(Struct, frozen=True, tag=True):
    message: str


class Ready(Struct, frozen=True, tag=True):
    """The job is done. A server says where it listens and what it found the model to be."""

    address: str = ""
    context_window: int = 0
    supports_tools: bool = False


Message = Working | Failure | Ready
