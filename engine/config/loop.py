"""`[loop]`, which is also the shape of a project's `loop.toml` and of a preset."""

from typing import Annotated

from msgspec import Meta, field

from engine.config.section import Section
from engine.protocol.loop import Backend

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(gt=0, le=1e9)]


class HatConfig(Section):
    name: str = ""
    description: str = ""
    triggers: tuple[str, ...] = ()
    publishes: tuple[str, ...] = ()
    instructions: str = ""
    default_publishes: str | None = None
    max_activations: Count | None = None
    backend: str | None = None


class BackendConfig(Backend, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        if bool(self.model) == bool(self.command):
            raise ValueError("a backend needs either `model` or `command`")


class LoopConfig(Section):
    """None leaves a setting to the layer below."""

    prompt_file: str | None = None
    backend: str | None = None
    completion_promise: str | None = None
    starting_event: str | None = None
    required_events: tuple[str, ...] | None = None
    enforce_hat_scope: bool | None = None
    guardrails: tuple[str, ...] | None = None
    check: str | None = None
    max_iterations: Count | None = None
    max_runtime_seconds: Amount | None = None
    max_cost_usd: Amount | None = None
    max_consecutive_failures: Count | None = None
    hats: dict[str, HatConfig] | None = None
    backends: dict[str, BackendConfig] = field(default_factory=dict)
