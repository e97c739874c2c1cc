"""The commands of the loop RPC, and reading them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple, get_args

import msgspec

from engine.config.diagnose import suggestion
from engine.host import wire
from engine.protocol.base import Data

MAX_LINE_BYTES = 10_000_000


class BaseCommand(Data, tag_field="type", kw_only=True):
    id: str | None = None


class Prompt(BaseCommand, tag="prompt"):
    prompt: str
    backend: str | None = None
    max_iterations: int | None = None


class Guidance(BaseCommand, tag="guidance"):
    message: str


class Steer(BaseCommand, tag="steer"):
    message: str


class FollowUp(BaseCommand, tag="follow_up"):
    message: str


class Abort(BaseCommand, tag="abort"):
    reason: str | None = None


class GetState(BaseCommand, tag="get_state"):
    pass


class GetIterations(BaseCommand, tag="get_iterations"):
    include_content: bool = False


class SetHat(BaseCommand, tag="set_hat"):
    hat: str


class UiResponse(BaseCommand, tag="extension_ui_response"):
    request_id: str
    response: object


Command = (
    Prompt | Guidance | Steer | FollowUp | Abort | GetState | GetIterations | SetHat | UiResponse
)


_TYPES = [kind.__struct_config__.tag for kind in get_args(Command)]


class Malformed(NamedTuple):
    error: str
    id: str | None = None


async def commands(read: Callable[[int], Awaitable[bytes]]) -> AsyncIterator[Command | Malformed]:
    async for line in wire.lines(read, MAX_LINE_BYTES):
        yield _parse(line) if line else Malformed(f"The line is over {MAX_LINE_BYTES:,} bytes.")


def _parse(line: bytes) -> Command | Malformed:
    """Unknown fields are ignored, so that programs can send their own."""
    try:
        fields = msgspec.json.decode(line, type=dict[str, object])
    except (ValueError, RecursionError) as error:
        return Malformed(f'{error}. Send one object a line, such as {{"type":"get_state"}}.')
    id = given if isinstance(given := fields.get("id"), str) else None
    if isinstance(kind := fields.get("type"), str):
        fields["type"] = kind.lower()
        if fields["type"] not in _TYPES:
            return Malformed(
                f"There is no command {kind[:60]!r}. {suggestion(kind[:60], _TYPES)}", id
            )
    try:
        command: Command = msgspec.convert(fields, Command)
    except msgspec.ValidationError as error:
        return Malformed(f"{error}.", id)
    return command
