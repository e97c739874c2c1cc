"""JSON can spell half a surrogate pair, which UTF-8 cannot: it must reach no log or socket."""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def well_formed(text: str) -> str:
    """Join the surrogates that pair up, and replace the others."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def well_formed_json(value: T) -> T:
    cleaned: T = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    return cleaned


def encode_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(well_formed_json(msgspec.to_builtins(value)))
