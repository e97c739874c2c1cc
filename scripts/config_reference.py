"""The keys of `config.toml` as Markdown, from their types, defaults and docstrings."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise

from msgspec import NODEFAULT
from msgspec import inspect as types

from engine.config.loop import LoopConfig
from engine.config.schema import Config
from engine.protocol.loop import LoopSpec

# A loop's settings are layered, so their defaults are those of the finished spec.
DEFAULTS_FROM = {LoopConfig: LoopSpec}
WORDS = {
    types.StrType: "text",
    types.IntType: "whole number",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.DictType: "table",
}


def config_reference() -> str:
    return "\n\n".join(_section(types.type_info(Config), "", "### Top level"))


def _section(table: types.StructType, path: str, heading: str) -> Iterator[str]:
    meanings, defaults = _meanings(table.cls), _defaults(table.cls)
    rows, below = ["| Key | Value | Default | Meaning |", "| --- | --- | --- | --- |"], []
    for field in table.fields:
        if field.name not in meanings:
            raise SystemExit(f"{table.cls.__name__}.{field.name} needs a docstring below it.")
        meaning, name = meanings[field.name], f"{path}{field.name}"
        match kind := _unwrapped(field.type):
            case types.StructType():
                below += _section(kind, f"{name}.", f"### `[{name}]`\n\n{meaning}")
            case types.DictType(value_type=types.StructType() as each):
                below += _section(each, f"{name}.NAME.", f"### `[{name}.NAME]`\n\n{meaning}")
            case types.VarTupleType(item_type=types.StructType() as each):
                below += _section(each, f"{name}.", f"### `[[{name}]]`\n\n{meaning}")
            case _:
                default = "required" if field.required else defaults.get(field.name, "")
                rows.append(f"| `{field.name}` | {_values(kind)} | {default} | {meaning} |")
    yield from (heading, "\n".join(rows), *below)


def _meanings(cls: type) -> dict[str, str]:
    ours = (base for base in reversed(cls.__mro__) if base.__module__.startswith("engine."))
    bodies = (ast.parse(inspect.getsource(base)).body[0].body for base in ours)
    return {
        field.target.id: " ".join(after.value.value.split())
        for body in bodies
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _defaults(cls: type) -> dict[str, str]:
    return {
        field.name: f"`{json.dumps(field.default)}`"
        for field in types.type_info(DEFAULTS_FROM.get(cls, cls)).fields
        if field.default is not NODEFAULT and isinstance(field.default, str | int | float)
        if field.default != ""
    }


def _unwrapped(kind: types.Type) -> types.Type:
    """TOML has no null: an optional key is just left out."""
    if isinstance(kind, types.UnionType):
        return next(each for each in kind.types if not isinstance(each, types.NoneType))
    return kind


def _values(kind: types.Type) -> str:
    match kind:
        case types.LiteralType():
            return ", ".join(f"`{value}`" for value in kind.values)
        case types.VarTupleType():
            return f"list of {_values(kind.item_type)}"
        case types.IntType() | types.FloatType():
            bounds = {"from": kind.ge, "above": kind.gt, "up to": kind.le}
            given = (f"{word} {n:,.0f}" for word, n in bounds.items() if n is not None)
            return " ".join((WORDS[type(kind)], *given))
    return WORDS[type(kind)]
