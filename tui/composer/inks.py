"""The composer's styles, and helpers for rows of styled text."""

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.color import Color

from themes.schema import Theme

Row = list[Segment]


class Inks:
    def __init__(self, theme: Theme) -> None:
        colours = theme.colours

        def ink(colour: str, background: str = colours.background) -> Style:
            return Style.from_color(
                Color.parse(colour).rich_color, Color.parse(background).rich_color
            )

        self.text = ink(colours.text)
        self.muted = ink(colours.muted)
        self.accent = ink(colours.accent)
        self.warning = ink(colours.warning)
        self.link = ink(colours.link)
        self.border = ink(colours.border)
        self.caret = self.text + Style(reverse=True)
        self.selected = ink(colours.text, colours.selection) + Style(bold=True)


def clip(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, max(0, width - 1)) + "…"


def hints(width: int, *phrases: str) -> str:
    """As many of the phrases as fit, in order."""
    shown = [phrase for phrase in phrases if phrase]
    while len(shown) > 1 and cell_len(" · ".join(shown)) > width:
        shown.pop()
    return clip(" · ".join(shown), width)


def window(count: int, selected: int, limit: int) -> range:
    """The indexes to show of a list that may not fit."""
    first = max(0, min(selected - limit // 2, count - limit))
    return range(first, min(count, first + limit))
