"""What an extension may answer."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from engine.config.models import Effort

MAX_PROMPT_BYTES = 16 * 1024

Label = Annotated[str, Meta(min_length=1, max_length=200)]
Delay = Annotated[int, Meta(ge=1_000, le=300_000)]


class OfferedTool(Struct, frozen=True):
    name: Label
    description: str = ""
    input_schema: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.input_schema.get("type", "object") != "object":
            raise ValueError("`input_schema` must describe an object")


class Initialized(Struct, frozen=True):
    tools: Annotated[tuple[OfferedTool, ...], Meta(max_length=64)] = ()


class ToolReply(Struct, frozen=True):
    content: str
    is_error: bool = False


class Selection(Struct, frozen=True):
    """None keeps what the session has."""

    model: Label | None = None
    effort: Effort | None = None


class _Proposal(Struct, frozen=True, kw_only=True, tag_field="action"):
    run_id: Label
    prompt: str
    delay_ms: Delay

    def __post_init__(self) -> None:
        if not self.prompt.strip() or len(self.prompt.encode()) > MAX_PROMPT_BYTES:
            raise ValueError(f"`prompt` must be text of at most {MAX_PROMPT_BYTES:,} bytes")


class DriverStart(_Proposal, frozen=True, kw_only=True, tag="start"):
    models: Annotated[tuple[Selection, ...], Meta(min_length=1, max_length=16)]
    max_duration_ms: Annotated[int, Meta(ge=1, le=30 * 86_400_000)] | None = None
    notice: Annotated[str, Meta(max_length=2000)] = ""


class DriverNext(_Proposal, frozen=True, kw_only=True, tag="next"):
    selection: Selection


class DriverStop(Struct, frozen=True, tag_field="action", tag="stop"):
    pass


class Invoked(Struct, frozen=True, rename={"driver": "session_driver"}):
    text: str = ""
    driver: DriverStart | None = None


class Decided(Struct, frozen=True):
    session_driver: DriverNext | DriverStop
