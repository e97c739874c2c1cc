import tomllib
from pathlib import Path

import msgspec

from themes.schema import Theme

DEFAULT_THEME = "tiller-dark"
_BUILTIN = Path(__file__).parent / "builtin"


class ThemeError(Exception):
    """Names the file, the cause and the way out."""


def theme_names(user_folder: Path | None = None) -> list[str]:
    return sorted(path.stem for path in _BUILTIN.glob("*.toml"))


def load_theme(name: str = DEFAULT_THEME, user_folder: Path | None = None) -> Theme:
    table = tomllib.loads((_BUILTIN / f"{name}.toml").read_text("utf-8-sig"))
    return msgspec.convert({**table, "name": name}, Theme)
