"""`[loop]`, which is also the shape of a project's `loop.toml` and of a preset."""

from typing import Annotated

from msgspec import Meta, field

from engine.config.section import Section
from engine.protocol.loop import Backend

MOST = 10**9
Count = Annotated[int, Meta(ge=1, le=MOST)]
Amount = Annotated[float, Meta(gt=0, le=MOST)]


class HatConfig(Section):
    name: str = ""
    """As shown; by default its id."""
    description: str = ""
    """What it is for."""
    triggers: tuple[str, ...] = ()
    """The events that hand it the work."""
    publishes: tuple[str, ...] = ()
    """The events that it may emit."""
    instructions: str = ""
    """Added to its prompt."""
    default_publishes: str | None = None
    """The event that counts if it emits none."""
    max_activations: Count | None = None
    """How often it may run."""
    backend: str | None = None
    """Its own backend."""


class BackendConfig(Backend, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        if bool(self.model) == bool(self.command):
            raise ValueError("a backend needs either `model` or `command`")


class LoopConfig(Section):
    """None leaves a setting to the layer below."""

    prompt_file: str | None = None
    """Holds the objective; by default `PROMPT.md`."""
    backend: str | None = None
    """`PROVIDER/ID`, or a name in `backends`; by default the session's model."""
    completion_promise: str | None = None
    """The word by which the model says that it is done."""
    starting_event: str | None = None
    """The first event."""
    required_events: tuple[str, ...] | None = None
    """Events that must have been emitted before it may complete."""
    enforce_hat_scope: bool | None = None
    """Refuse an event that is not in its hat's `publishes`."""
    guardrails: tuple[str, ...] | None = None
    """Rules added to every prompt."""
    check: str | None = None
    """A shell line that must succeed before it may complete."""
    max_iterations: Count | None = None
    """It stops after this many."""
    max_runtime_seconds: Amount | None = None
    """It stops after this long."""
    max_cost_usd: Amount | None = None
    """It stops at this cost."""
    max_consecutive_failures: Count | None = None
    """It stops after this many failed iterations in a row."""
    hats: dict[str, HatConfig] | None = None
    """A role that an iteration can take."""
    backends: dict[str, BackendConfig] = field(default_factory=dict)
    """What runs an iteration."""
