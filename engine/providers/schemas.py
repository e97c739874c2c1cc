"""Tools' schemas, in the form that a server takes."""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependencies")
_NESTED = (
    *("items", "prefixItems", "additionalItems", "additionalProperties", "contains"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames"),
)


def in_current_dialect(schema: Json) -> Json:
    """Servers read every schema as 2020-12, where some forms of drafts 4 to 7 are invalid."""
    rewritten: Json = _rewritten(schema, _modern)
    return rewritten


def without_open_objects(schema: Json) -> Json | None:
    """Gemini refuses an object that lists no properties. None if the whole schema is one.

    Inside, it is asked for as JSON text, which is read as the object when the call is run.
    """
    return _rewritten(schema, _closed) if schema.get("properties") else None


def _rewritten(node: Any, change: Callable[[Json], Json]) -> Any:
    if isinstance(node, list):
        return [_rewritten(each, change) for each in node]
    if not isinstance(node, dict):
        return node
    node = dict(node)
    for key, value in node.items():
        if key in _NESTED:
            node[key] = _rewritten(value, change)
        elif key in _BY_NAME and isinstance(value, dict):
            node[key] = {name: _rewritten(each, change) for name, each in value.items()}
    return change(node)


def _modern(node: Json) -> Json:
    node.pop("$schema", None)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        node["items"] = node.pop("additionalItems", {})
    if "definitions" in node and "$defs" not in node:
        node["$defs"] = node.pop("definitions")
    if isinstance(target := node.get("$ref"), str):
        node["$ref"] = target.replace("#/definitions/", "#/$defs/")
    for strict, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(strict), bool) and node.pop(strict) and bound in node:
            node[strict] = node.pop(bound)
    if isinstance(node.get("dependencies"), dict):
        for name, needs in node.pop("dependencies").items():
            key = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
            node[key] = {name: needs} | node.get(key, {})
    return node


def _closed(node: Json) -> Json:
    kinds = node.get("type")
    if node.get("properties") or "object" not in (kinds if isinstance(kinds, list) else [kinds]):
        return node
    description = f"{node.get('description', '')} A JSON object, as text.".lstrip()
    return {"type": "string", "description": description}
