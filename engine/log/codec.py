"""One entry to one line, and back."""

import json
from typing import Any, get_args

import msgspec

from engine.log.upgrade import upgraded
from engine.protocol.entries import Entry, Payload
from engine.protocol.items import Block, Item
from engine.surrogates import well_formed_json

_encoder = msgspec.json.Encoder()
_decoder = msgspec.json.Decoder(Entry)


def _tags(union: object) -> set[str]:
    return {member.__struct_config__.tag for member in get_args(union)}


_KINDS, _ITEM_TYPES, _BLOCK_TYPES = _tags(Payload), _tags(Item), _tags(Block)


def encode_entry(entry: Entry) -> tuple[Entry, bytes]:
    """The line, and the entry as it will read back: lone surrogates cannot be stored."""
    try:
        return entry, _encoder.encode(entry) + b"\n"
    except UnicodeEncodeError:
        return encode_entry(msgspec.convert(well_formed_json(msgspec.to_builtins(entry)), Entry))


def decode_entry(line: bytes) -> Entry | None:
    """None for a damaged line. Kinds, items and blocks from other releases keep their place."""
    try:
        return upgraded(_decoder.decode(line))
    except (ValueError, RecursionError):
        pass
    try:
        raw = well_formed_json(json.loads(line.decode("utf-8-sig")))
        return upgraded(msgspec.convert({**raw, "payload": _known_payload(raw["payload"])}, Entry))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _known_payload(payload: dict[str, Any]) -> dict[str, Any]:
    if payload["kind"] not in _KINDS:
        return {"kind": "unknown", "name": str(payload["kind"])}
    if "item" in payload:
        return {**payload, "item": _known_item(payload["item"])}
    if "digest" in payload:
        return {**payload, "digest": [_known_item(item) for item in payload["digest"]]}
    return payload


def _known_item(item: dict[str, Any]) -> dict[str, Any]:
    if item.get("type") not in _ITEM_TYPES:
        return {"type": "unknown", "raw": item}
    if item["type"] == "assistant":
        return {**item, "blocks": [_known_block(block) for block in item["blocks"]]}
    return item


def _known_block(block: dict[str, Any]) -> dict[str, Any]:
    if block.get("type") in _BLOCK_TYPES:
        return block
    opaque = {key: value for key, value in block.items() if key != "provider"}
    return {"type": "opaque", "provider": block.get("provider"), "opaque": opaque}
