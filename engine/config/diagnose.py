"""The slow path of loading config: forgive letter case, and explain whatever else is wrong."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from engine.errors import UsageError

T = TypeVar("T")
Keys = tuple[str, ...]


class _Mistake(Exception):
    def __init__(self, keys: Keys, problem: str) -> None:
        self.keys, self.problem = keys, problem


def convert_or_explain(table: dict[str, Any], shape: type[T], path: Path, text: str) -> T:
    try:
        return msgspec.convert(_checked(table, types.type_info(shape), ()), shape)
    except _Mistake as mistake:
        raise UsageError(f"{path}{_line_of(mistake.keys, text)}: {mistake.problem}") from None
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}. Fix that value.") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    known = sorted(known)
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(known)}."


_PLAIN: dict[type[types.Type], tuple[tuple[type, ...], str]] = {
    types.StrType: ((str,), "text in quotes"),
    types.IntType: ((int,), "a whole number"),
    types.FloatType: ((int, float), "a number"),
    types.BoolType: ((bool,), "true or false"),
    types.VarTupleType: ((list,), "a list in square brackets"),
    types.ListType: ((list,), "a list in square brackets"),
    types.DictType: ((dict,), "a table"),
    types.StructType: ((dict,), "a table"),
}


def _checked(value: Any, kind: types.Type, keys: Keys) -> Any:
    name = ".".join(keys)
    accepted, wanted = _PLAIN.get(type(kind), ((type(value),), ""))
    if type(value) not in accepted:
        raise _Mistake(keys, f"`{name}` must be {wanted}.")
    match kind:
        case types.Metadata():
            return _checked(value, kind.type, keys)
        case types.UnionType():
            options = [option for option in kind.types if not isinstance(option, types.NoneType)]
            return _checked(value, options[0], keys) if len(options) == 1 else value
        case types.LiteralType():
            if (
                folded := value.strip().lower() if isinstance(value, str) else value
            ) in kind.values:
                return folded
            advice = suggestion(str(value), map(str, kind.values))
            raise _Mistake(keys, f"`{name}` cannot be {value!r}. {advice}")
        case types.VarTupleType() | types.ListType():
            return [_checked(each, kind.item_type, keys) for each in value]
        case types.DictType():
            return {k: _checked(v, kind.value_type, (*keys, k)) for k, v in value.items()}
        case types.StructType():
            fields = {field.encode_name: field for field in kind.fields}
            if unknown := next((key for key in value if key not in fields), None):
                problem = f"unknown key `{unknown}`. {suggestion(unknown, fields)}"
                raise _Mistake((*keys, unknown), problem)
            if missing := [key for key, f in fields.items() if f.required and key not in value]:
                raise _Mistake(keys, f"`{name}` needs `{missing[0]}`.")
            return {k: _checked(v, fields[k].type, (*keys, k)) for k, v in value.items()}
    return value


def _line_of(keys: Keys, text: str) -> str:
    """tomllib keeps no positions, so look for the keys in order."""
    at = 0
    for key in keys:
        pattern = rf"""^[^#\n]*?(?<![\w-]){re.escape(key)}["']?\s*[=.\]]"""
        if not (found := re.compile(pattern, re.MULTILINE).search(text, at)):
            return ""
        at = found.start()
    line = text.count("\n", 0, at) + 1
    return f", line {line}"
