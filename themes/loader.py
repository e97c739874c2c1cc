"""Finds themes by name and checks them. A user's file wins over a built-in of the same name."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from engine import paths
from engine.config.files import BadFile, read_text
from engine.config.load import parse_toml, read_toml
from engine.errors import UsageError
from themes.schema import CodeColours, Colours, DiffColours, Theme

DEFAULT_THEME = "tiller-dark"
MAX_THEME_BYTES = 64 * 1024

_BUILTIN = Path(__file__).parent / "builtin"
_TABLES = {"colours": Colours, "code": CodeColours, "diff": DiffColours}
_COLOUR = re.compile(
    r"#[0-9a-f]{6}|ansi_(default|(bright_)?(black|red|green|yellow|blue|magenta|cyan|white))"
)


class ThemeError(UsageError):
    """Names the file, the cause and the way out."""


class _Invalid(Exception):
    """What is wrong inside a file, and at which key."""

    def __init__(self, problem: str, *keys: str) -> None:
        super().__init__(problem)
        self.keys = keys


def theme_names(user_folder: Path | None = None) -> list[str]:
    """In lower case. Files are not opened, so a broken theme is listed too."""
    return sorted(_all_files(user_folder))


def load_theme(name: str = DEFAULT_THEME, user_folder: Path | None = None) -> Theme:
    files = _all_files(user_folder)
    key = name.strip().lower()
    if key not in files:
        hint = _nearest(key, files) or f"Choose from {', '.join(sorted(files))}."
        raise ThemeError(f"There is no theme called {name!r}. {hint}")
    try:
        return _build(key, _read(files[key]))
    except _Invalid as problem:
        place = read_toml(files[key]).place(*problem.keys)
        raise ThemeError(f"Cannot use the theme {place}: {problem}") from None


def _all_files(user_folder: Path | None) -> dict[str, Path]:
    return _files(_BUILTIN) | _files(user_folder or paths.config_dir() / "themes")


def _files(folder: Path) -> dict[str, Path]:
    return {
        path.stem.lower(): path
        for path in sorted(folder.glob("*"))
        if path.suffix.lower() == ".toml" and not path.name.startswith(".")
    }


def _read(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(path, read_text(path, MAX_THEME_BYTES))
    except BadFile as error:
        raise ThemeError(f"Cannot use the theme: {error}") from None


def _build(name: str, own: dict[str, Any]) -> Theme:
    own = _known_keys(own, ["extends", "dark", *_TABLES])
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
    for key, value in _known_keys(own, fields, table).items():
        colours[key] = str(value).strip().lower()
        if not _COLOUR.fullmatch(colours[key]):
            raise _Invalid(
                f'{table}.{key} = {value!r:.80} is not a colour. Write "#rrggbb", '
                'or a terminal colour such as "ansi_red".',
                table,
                key,
            )
    if missing := [field for field in fields if field not in colours]:
        raise _Invalid(
            f"[{table}] lacks {', '.join(missing)}. Add what is missing, "
            f'or start the file with extends = "{DEFAULT_THEME}".'
        )
    return colours


def _known_keys(table: dict[str, Any], known: Collection[str], *inside: str) -> dict[str, Any]:
    """The table with its keys in lower case."""
    for key in table:
        if key.lower() not in known:
            hint = _nearest(key.lower(), known) or f"Use {', '.join(known)}."
            dotted = ".".join((*inside, key[:80]))
            raise _Invalid(f"{dotted!r} is not a known key. {hint}", *inside, key)
    return {key.lower(): value for key, value in table.items()}


def _nearest(word: str, known: Collection[str]) -> str | None:
    from engine.config.diagnose import near_miss

    matches = [name for name in known if word and name.startswith(word)]
    if not matches and (close := near_miss(word, known, cutoff=0.6)):
        matches = [close]
    return f"Did you mean {' or '.join(map(repr, matches))}?" if matches else None
