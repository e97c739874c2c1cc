"""A theme's semantic colours.

Each is `#rrggbb` or, to follow the terminal's own palette, a name such as `ansi_red`,
`ansi_bright_black` or `ansi_default`.
"""

from typing import dataclass_transform

from msgspec import Struct, field


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Colours(Table):
    background: str
    surface: str  # behind the user's messages, code and dialogs
    border: str
    text: str
    muted: str
    accent: str
    link: str
    success: str
    warning: str
    error: str
    selection: str  # a background


class CodeColours(Table):
    keyword: str
    string: str
    number: str
    comment: str
    function: str
    type: str


class DiffColours(Table):
    """Backgrounds."""

    added: str
    removed: str
    added_word: str
    removed_word: str


class Theme(Table):
    name: str
    dark: bool
    colours: Colours
    code: CodeColours
    diff: DiffColours
