"""Commands and events as lines of JSON."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cache
from typing import get_args

import msgspec

from engine.process.lines import LineSplitter
from engine.protocol import commands as c
from engine.protocol.events import Envelope, ProtocolError
from engine.surrogates import encode_json

MAX_COMMAND_BYTES = 32 * 2**20
READ_BYTES = 2**16

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_SHAPE = re.compile(
    r"Expected `[^`]+`(, got `\w+`| [<>=]+ \d+)|Object missing required field `\w+`"
)
_PLACE = re.compile(r" - at `\$[\w.\[\]]*`$")


async def lines(
    read: Callable[[int], Awaitable[bytes]], limit: int | None = None
) -> AsyncIterator[bytes | None]:
    """Lines that are not blank. None stands for one over the limit, which is never kept."""
    splitter, chunk = LineSplitter(limit), b"\n"
    while chunk:
        chunk = await read(READ_BYTES)
        for line in splitter.feed(chunk) if chunk else splitter.finish():
            if line is None or (line := line.strip()):
                yield line
        await asyncio.sleep(0)  # A peer that never pauses must not starve the others.


def encode(message: Envelope | c.Command | dict[str, object]) -> bytes:
    return encode_json(message) + b"\n"


@cache
def _commands() -> msgspec.json.Decoder[c.WireCommand]:
    return msgspec.json.Decoder(c.WireCommand)


def decode_command(line: bytes | None) -> c.WireCommand | ProtocolError:
    """An error never quotes the line, which may hold a secret."""
    if line is None:
        return ProtocolError(f"That line is over {MAX_COMMAND_BYTES >> 20} MiB, and was skipped.")
    try:
        # Unknown fields are skipped, so `"On":false` would otherwise mean `"on":true`.
        if any(name != name.lower() for name in _FIELDS.decode(line)):
            return ProtocolError("That line is no valid command. Field names are in lower case.")
        return _commands().decode(line)
    except msgspec.ValidationError as error:
        return ProtocolError(_describe(str(error)))
    except (ValueError, RecursionError):
        return ProtocolError('That line is not JSON. Send one object a line, as {"cmd":"save"}.')


def _describe(fault: str) -> str:
    if fault.startswith("Invalid value") and fault.endswith("`$.cmd`"):
        tags = ", ".join(kind.__struct_config__.tag for kind in get_args(c.WireCommand))
        return f"That `cmd` is unknown, or not allowed on the wire. Use one of: {tags}."
    shape, place = _SHAPE.match(fault), _PLACE.search(fault)
    what = shape[0] if shape else "A value is not one of those allowed"
    return f"That line is no valid command. {what}{place[0] if place else ''}."


def decode_event(line: bytes) -> Envelope | None:
    """None for an event that this version does not know, or a line cut short by a kill."""
    try:
        return msgspec.json.decode(line, type=Envelope)
    except msgspec.DecodeError:
        return None
