"""The commands of the loop RPC, and reading them."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple, get_args

import msgspec

from engine.config.diagnose import near_miss, suggestion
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


_TYPES: dict[str, type[Command]] = {kind.__struct_config__.tag: kind for kind in get_args(Command)}


class Malformed(NamedTuple):
    error: str
    id: str | None = None


async def commands(read: Callable[[int], Awaitable[bytes]]) -> AsyncIterator[Command | Malformed]:
    async for line in wire.lines(read, MAX_LINE_BYTES):
        yield _parse(line) if line else Malformed(f"The line is over {MAX_LINE_BYTES:,} bytes.")


def _parse(line: bytes) -> Command | Malformed:
    """Programs can send fields of their own, unless one looks like a slip for one of ours."""
    try:
        fields = msgspec.json.decode(line, type=dict[str, object])
    except (ValueError, RecursionError) as error:
        return Malformed(f'{error}. Send one object a line, such as {{"type":"get_state"}}.')
    fields = {name.lower(): value for name, value in fields.items()} | fields
    id = given if isinstance(given := fields.get("id"), str) else None
    if not isinstance(name := fields.get("type"), str):
        return Malformed(f"`type` must name a command. {suggestion('', _TYPES)}", id)
    if not (kind := _TYPES.get(name.lower())):
        return Malformed(f"There is no command {name[:60]!r}. {suggestion(name, _TYPES)}", id)
    absent = set(kind.__struct_fields__) - {"id", *fields}
    for key in fields:
        if key not in kind.__struct_fields__ and (close := near_miss(key, absent, cutoff=0.85)):
            return Malformed(f"There is no field {key[:60]!r}. Did you mean `{close}`?", id)
    try:
        return msgspec.convert(fields | {"type": name.lower()}, kind)
    except msgspec.ValidationError as error:
        return Malformed(f"{error}.", id)
