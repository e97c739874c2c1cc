"""Whether a change has left a file unreadable, for the formats that Python itself parses."""

import ast
import json
import sys
import tomllib
import warnings
from collections.abc import Callable

from engine.decoding import BOM

_LONGEST = 500_000
_PARSERS: dict[str, tuple[str, Callable[[str], object]]] = {
    "py": (f"Python 3.{sys.version_info.minor}", ast.parse),
    "json": ("JSON", json.loads),
    "toml": ("TOML", tomllib.loads),
}


def breakage(name: str, old: str | None, new: str) -> str:
    """A remark for the model, if `old` parsed and `new` does not."""
    if not (known := _PARSERS.get(name.rpartition(".")[2].lower())) or len(new) > _LONGEST:
        return ""
    language, parse = known
    if (fault := _fault(parse, new)) and not (old and _fault(parse, old[:_LONGEST])):
        return f" But it is now not valid {language}: {fault}."
    return ""


def _fault(parse: Callable[[str], object], text: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            parse(text.removeprefix(BOM))
    except SyntaxError as error:
        return f"{error.msg}, in line {error.lineno}"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None
