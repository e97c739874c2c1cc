"""The slow path of loading settings: forgive letter case, and explain whatever else is wrong."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from engine.config.files import BadFile
from engine.config.source import Keys, Source

T = TypeVar("T")


class _Mistake(Exception):
    def __init__(self, keys: Keys, problem: str) -> None:
        self.keys, self.problem = keys, problem


def convert_or_explain(value: Any, shape: type[T], source: Source, *keys: str | int) -> T:
    """`keys` say where in the file the value stands."""
    try:
        return msgspec.convert(_checked(value, types.type_info(shape), keys), shape)
    except _Mistake as mistake:
        raise BadFile(f"{source.place(*mistake.keys)}: {mistake.problem}") from None
    except msgspec.ValidationError as error:
        raise BadFile(f"{source.place(*keys)}: {error}. Fix that value.") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    known = sorted(known)
    if close := near_miss(word, known, cutoff=0.6):
        return f"Did you mean `{close}`?"
    return f"Use one of: {', '.join(known)}."


def near_miss(word: str, known: Iterable[str], cutoff: float = 0.8) -> str | None:
    """In a file that other programs read too, only a key this like a known one is a mistake."""
    by_folded = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


_PLAIN: dict[type[types.Type], tuple[tuple[type, ...], str]] = {
    types.StrType: ((str,), "text in quotes"),
    types.IntType: ((int,), "a whole number"),
    types.FloatType: ((int, float), "a number"),
    types.BoolType: ((bool,), "true or false"),
    types.VarTupleType: ((list,), "a list in square brackets"),
    types.ListType: ((list,), "a list in square brackets"),
    types.DictType: ((dict,), "a table of keys and values"),
    types.StructType: ((dict,), "a table of keys and values"),
}


def _name(keys: Keys) -> str:
    dotted = ".".join(key for key in keys if isinstance(key, str))
    return f"`{dotted}`" if dotted else "the file"


def _checked(value: Any, kind: types.Type, keys: Keys) -> Any:
    accepted, wanted = _PLAIN.get(type(kind), ((type(value),), ""))
    if type(value) not in accepted:
        each = "each entry of " if keys and isinstance(keys[-1], int) else ""
        raise _Mistake(keys, f"{each}{_name(keys)} must be {wanted}.")
    match kind:
        case types.Metadata(
            type=types.StrType(pattern=str(pattern)), extra_json_schema=dict(about)
        ):
            if not re.search(pattern, _checked(value, kind.type, keys)):
                raise _Mistake(keys, f"{_name(keys)} must be {about['description']}.")
        case types.UnionType() if value is not None:
            options = [option for option in kind.types if not isinstance(option, types.NoneType)]
            return _checked(value, options[0], keys) if len(options) == 1 else value
        case types.LiteralType():
            folded = value.strip().lower() if isinstance(value, str) else value
            if folded in kind.values:
                return folded
            advice = suggestion(str(value), map(str, kind.values))
            raise _Mistake(keys, f"{_name(keys)} cannot be {value!r}. {advice}")
        case types.VarTupleType() | types.ListType():
            return [_checked(each, kind.item_type, (*keys, n)) for n, each in enumerate(value)]
        case types.DictType():
            return {k: _checked(v, kind.value_type, (*keys, k)) for k, v in value.items()}
        case types.StructType():
            return _checked_table(value, kind, keys)
    return value


def _checked_table(table: dict[str, Any], kind: types.StructType, keys: Keys) -> dict[str, Any]:
    fields = {field.encode_name: field for field in kind.fields}
    for key in table:
        if key not in fields and (kind.forbid_unknown_fields or near_miss(key, fields)):
            raise _Mistake((*keys, key), f"unknown key `{key}`. {suggestion(key, fields)}")
    if missing := [key for key, field in fields.items() if field.required and key not in table]:
        raise _Mistake(keys, f"{_name(keys)} needs `{missing[0]}`.")
    table = {k: _checked(v, fields[k].type, (*keys, k)) for k, v in table.items() if k in fields}
    try:
        msgspec.convert(table, kind.cls)
    except msgspec.ValidationError as error:  # a range, a pattern, or keys that do not go together
        problem, _, where = str(error).partition(" - at `$.")
        keys = (*keys, *re.findall(r"^\w+", where))
        raise _Mistake(keys, f"in {_name(keys)}: {problem}.") from None
    return table
