"""`[[hooks]]`."""

from typing import Annotated, Literal

from msgspec import Meta, field

from engine.config.section import Section

HookEvent = Literal["notification", "session_end"]


class HookConfig(Section):
    event: HookEvent
    command: str
    matcher: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    timeout: Annotated[float, Meta(gt=0)] = 10
