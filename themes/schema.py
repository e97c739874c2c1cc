"""A theme's semantic colours.

Each is `#rrggbb` or, to follow the terminal's own palette, a name such as `ansi_red`,
`ansi_bright_black` or `ansi_default`.
"""

from engine.config.section import Section


class Colours(Section):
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


class CodeColours(Section):
    keyword: str
    string: str
    number: str
    comment: str
    function: str
    type: str


class DiffColours(Section):
    """Backgrounds."""

    added: str
    removed: str
    added_word: str
    removed_word: str


class Theme(Section):
    name: str
    dark: bool
    colours: Colours
    code: CodeColours
    diff: DiffColours
