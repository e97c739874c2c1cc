"""Finds themes by name and checks them. A user's file wins over a built-in of the same name."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from themes.schema import CodeColours, Colours, DiffColours, Theme

DEFAULT_THEME = "tiller-dark"
MAX_THEME_BYTES = 64 * 1024
MAX_DOTS = 1000  # tomllib's time and memory grow with the square of a dotted key's length

_BUILTIN = Path(__file__).parent / "builtin"
_TABLES = {"colours": Colours, "code": CodeColours, "diff": DiffColours}
_COLOUR = re.compile(
    r"#[0-9a-f]{6}|ansi_(default|(bright_)?(black|red|green|yellow|blue|magenta|cyan|white))"
)


class ThemeError(Exception):
    """Names the file, the cause and the way out."""


class _Invalid(Exception):
    """What is wrong inside a file, and at which key."""

    def __init__(self, problem: str, key: str | None = None) -> None:
        super().__init__(problem)
        self.key = key


def theme_names(user_folder: Path | None = None) -> list[str]:
    """In lower case. Files are not opened, so a broken theme is listed too."""
    return sorted(_files(_BUILTIN) | _files(user_folder))


def load_theme(name: str = DEFAULT_THEME, user_folder: Path | None = None) -> Theme:
    files = _files(_BUILTIN) | _files(user_folder)
    key = name.strip().lower()
    if key not in files:
        hint = _nearest(key, files) or f"Choose from {', '.join(sorted(files))}."
        raise ThemeError(f"There is no theme called {name!r}. {hint}")
    try:
        return _build(key, _read(files[key]))
    except _Invalid as problem:
        place = _place(files[key], problem.key)
        raise ThemeError(f"Cannot use the theme {place}: {problem}") from None


def _place(path: Path, key: str | None) -> str:
    """No two tables of a theme share a key."""
    lines = path.read_text("utf-8-sig").split("\n") if key else []
    pattern = rf"""[^#]*?(?<![\w-]){re.escape(key or "")}["']?\s*[=.\]]"""
    numbers = (number for number, line in enumerate(lines, 1) if re.match(pattern, line, re.I))
    return f"{path}, line {number}" if (number := next(numbers, None)) else str(path)


def _files(folder: Path | None) -> dict[str, Path]:
    try:
        entries = sorted(folder.iterdir()) if folder else []
    except OSError:
        return {}
    return {
        path.stem.lower(): path
        for path in entries
        if path.suffix.lower() == ".toml" and not path.name.startswith(".")
    }


def _read(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file():  # opening a named pipe would never return
            raise _Invalid("it is not a regular file. Replace or delete it.")
        if path.stat().st_size > MAX_THEME_BYTES:
            raise _Invalid(f"it is larger than {MAX_THEME_BYTES // 1024} KB. Shorten it.")
        text = path.read_text("utf-8-sig")
        if text.count(".") > MAX_DOTS:
            raise _Invalid(f"it holds over {MAX_DOTS:,} dots. Is it the right file?")
        return tomllib.loads(f"{text}\n")
    except OSError as error:
        raise _Invalid(f"{error.strerror}. Make it readable.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _Invalid(f"line {line} is not UTF-8. Save it in that encoding.") from None
    except RecursionError:
        raise _Invalid("its values are nested too deeply. Each is one quoted colour.") from None
    except ValueError as error:
        raise _Invalid(f"{error}. Correct the TOML there.") from None


def _build(name: str, own: dict[str, Any]) -> Theme:
    own = _known_keys(own, ["extends", "dark", *_TABLES], "")
    base = _base(own["extends"]) if "extends" in own else {}
    dark = own.get("dark", base.get("dark"))
    if not isinstance(dark, bool):
        raise _Invalid(
            f'it needs dark = true or dark = false, or extends = "{DEFAULT_THEME}".', "dark"
        )
    tables = {table: _colours(table, own.get(table, {}), base.get(table, {})) for table in _TABLES}
    return msgspec.convert({"name": name, "dark": dark, **tables}, Theme)


def _base(name: object) -> dict[str, Any]:
    builtin = _files(_BUILTIN)
    key = str(name).strip().lower()
    if key not in builtin:
        hint = _nearest(key, builtin) or f"Name one such as {DEFAULT_THEME!r}."
        raise _Invalid(f"extends = {name!r:.80} is not a built-in theme. {hint}", "extends")
    return _read(builtin[key])


def _colours(table: str, own: object, inherited: dict[str, str]) -> dict[str, str]:
    if not isinstance(own, dict):
        raise _Invalid(f"{table} must be a table. Put its colours under a [{table}] line.", table)
    fields = _TABLES[table].__struct_fields__
    colours = dict(inherited)
    for key, value in _known_keys(own, fields, f"{table}.").items():
        colours[key] = str(value).strip().lower()
        if not _COLOUR.fullmatch(colours[key]):
            raise _Invalid(
                f'{table}.{key} = {value!r:.80} is not a colour. Write "#rrggbb", '
                'or a terminal colour such as "ansi_red".',
                key,
            )
    if missing := [field for field in fields if field not in colours]:
        raise _Invalid(
            f"[{table}] lacks {', '.join(missing)}. Add what is missing, "
            f'or start the file with extends = "{DEFAULT_THEME}".'
        )
    return colours


def _known_keys(table: dict[str, Any], known: Collection[str], prefix: str) -> dict[str, Any]:
    """The table with its keys in lower case."""
    for key in table:
        if key.lower() not in known:
            hint = _nearest(key.lower(), known) or f"Use {', '.join(known)}."
            raise _Invalid(f"{prefix + key[:80]!r} is not a known key. {hint}", key)
    return {key.lower(): value for key, value in table.items()}


def _nearest(word: str, known: Collection[str]) -> str | None:
    import difflib

    matches = [name for name in known if word and name.startswith(word)]
    matches = matches or difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {' or '.join(map(repr, matches))}?" if matches else None
