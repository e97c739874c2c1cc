"""What goes around a viewport's rows: two margins and the scrollbar."""

from collections.abc import Sequence

from tui.render.lines import MUTED, PLAIN
from tui.render.viewport import Viewport
from tui.render.wrap import GUTTER, Piece

LEFT_MARGIN = 1
MARGINS = 3  # that one, another on the right, and the scrollbar

_MARGIN: Piece = (" ", PLAIN, GUTTER)
_THUMB: Piece = (" ▐", MUTED, GUTTER)
_TRACK: Piece = ("  ", PLAIN, GUTTER)

Pieces = tuple[Piece, ...]


def fit(viewport: Viewport, width: int, height: int) -> None:
    viewport.width, viewport.height = max(width - MARGINS, 1), height


def framed(rows: Sequence[Pieces], viewport: Viewport, thumb: range) -> list[Pieces]:
    blank = [((" " * viewport.width, PLAIN, GUTTER),)] * (viewport.height - len(rows))
    return [
        (_MARGIN, *pieces, _THUMB if y in thumb else _TRACK)
        for y, pieces in enumerate([*rows, *blank])
    ]
