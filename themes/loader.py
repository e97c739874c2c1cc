"""Finds themes by name and checks them. A user's file wins over a built-in of the same name."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from engine import paths
from engine.config.files import BadFile, read_text
from engine.config.load import converted, parse_toml
from engine.config.source import Source
from engine.errors import UsageError
from themes.schema import Theme

DEFAULT_THEME, LIGHT_THEME = "tiller-dark", "tiller-light"
AUTO = "auto"  # whichever of those two suits the terminal
MAX_THEME_BYTES = 64 * 1024

_BUILTIN = Path(__file__).parent / "builtin"
_TABLES = ("colours", "code", "diff")


def theme_names(user_folder: Path | None = None) -> list[str]:
    """In lower case. Files are not opened, so a broken theme is listed too."""
    return sorted(_all_files(user_folder))


def theme_choices() -> list[str]:
    return list(dict.fromkeys([AUTO, *theme_names()]))


def load_theme(
    name: str = DEFAULT_THEME, user_folder: Path | None = None, *, on_light: bool = False
) -> Theme:
    files, key = _all_files(user_folder), name.strip().lower()
    if key == AUTO and key not in files:
        key = LIGHT_THEME if on_light else DEFAULT_THEME
    if key not in files:
        raise UsageError(f"There is no theme called {name!r}. {_nearest(key, files)}")
    source = _read(files[key])
    own, base = source.data, {"name": key}
    if "name" in own:
        raise BadFile(f"{source.place('name')}: remove `name`. A theme is named after its file.")
    if "extends" in own:
        builtin, parent = _files(_BUILTIN), str(own["extends"]).strip()
        if parent not in builtin:
            problem = f"{parent!r:.80} is not a built-in theme. {_nearest(parent, builtin)}"
            raise BadFile(f"{source.place('extends')}: {problem}")
        base |= _read(builtin[parent]).data
    elif own.keys() < {"dark", *_TABLES}:
        missing = ", ".join(f"`{key}`" for key in ("dark", *_TABLES) if key not in own)
        way_out = f'Add what is missing, or start the file with extends = "{DEFAULT_THEME}".'
        raise BadFile(f"{source.path}: it lacks {missing}. {way_out}")
    return converted(_merged(base, own), Theme, source)


def own_theme_files(user_folder: Path | None = None) -> dict[str, Path]:
    return _files(user_folder or paths.config_dir() / "themes")


def _all_files(user_folder: Path | None) -> dict[str, Path]:
    return _files(_BUILTIN) | own_theme_files(user_folder)


def _files(folder: Path) -> dict[str, Path]:
    return {
        path.stem.lower(): path
        for path in sorted(folder.glob("*"))
        if path.suffix.lower() == ".toml" and not path.name.startswith(".")
    }


def _read(path: Path) -> Source:
    text = read_text(path, MAX_THEME_BYTES).lower()  # no key or value depends on its case
    return Source(path, text, tomllib.loads, parse_toml(path, text))


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    merged = base | {key: value for key, value in own.items() if key != "extends"}
    for name, table in own.items():
        if name in _TABLES and isinstance(table, dict):
            merged[name] = base.get(name, {}) | {k: str(v).strip() for k, v in table.items()}
    return merged


def _nearest(word: str, known: Collection[str]) -> str:
    from engine.config.diagnose import suggestion

    longer = [f"`{name}`" for name in known if word and name.startswith(word)]
    return f"Did you mean {' or '.join(longer)}?" if longer else suggestion(word, known)
