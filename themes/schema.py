"""A theme's semantic colours. One such as `ansi_red` follows the terminal's own palette."""

from typing import Annotated

from msgspec import Meta

from engine.config.section import Section

_ANSI = "ansi_(default|(bright_)?(black|red|green|yellow|blue|magenta|cyan|white))"
_WANTED = 'a colour: "#rrggbb", or one of the terminal\'s such as "ansi_red"'
Colour = Annotated[str, Meta(pattern=rf"^(#[0-9a-f]{{6}}|{_ANSI})\Z", description=_WANTED)]


class Colours(Section):
    background: Colour
    surface: Colour  # behind the user's messages, code and dialogs
    border: Colour
    text: Colour
    muted: Colour
    accent: Colour
    link: Colour
    success: Colour
    warning: Colour
    error: Colour
    selection: Colour  # a background


class CodeColours(Section):
    keyword: Colour
    string: Colour
    number: Colour
    comment: Colour
    function: Colour
    type: Colour


class DiffColours(Section):
    """Backgrounds."""

    added: Colour
    removed: Colour
    added_word: Colour
    removed_word: Colour


class Theme(Section):
    name: str
    dark: bool
    colours: Colours
    code: CodeColours
    diff: DiffColours
