"""Maps the mouse to the text under it, so that a copy has no soft wraps or gutters."""

import re
from collections.abc import Iterator

from engine.protocol.base import Data
from tui.render.block import Place
from tui.render.copying import Picked, copied
from tui.render.lines import Ink, restyled
from tui.render.viewport import Shown, Viewport
from tui.render.wrap import GUTTER, Piece, graphemes, width_of

# Paths, addresses and dotted names count as one word.
_WORD = re.compile(r"[\w/~-]+(?:[.:@]+[\w/~-]+)*")


class Selection(Data):
    start: Place
    end: Place  # just past the last character

    @classmethod
    def between(cls, one: "Selection", other: "Selection") -> "Selection":
        places = sorted((one.start, one.end, other.start, other.end), key=lambda at: at.order)
        return cls(places[0], places[-1])

    def within(self, place: Place, length: int) -> tuple[int, int] | None:
        """The selected offsets of the line at `place`."""
        line, start, end = place.order[:3], self.start.order, self.end.order
        if not start[:3] <= line <= end[:3]:
            return None
        return start[3] if line == start[:3] else 0, end[3] if line == end[:3] else length

    def text(self, viewport: Viewport) -> str:
        picked = []
        for place, line in viewport.lines_from(self.start):
            if (offsets := self.within(place, len(line.text))) is None:
                break
            picked.append(Picked(line, *offsets))
        return copied(picked)


def character_at(shown: Shown, x: int) -> Selection:
    """The character in column `x`; in a gutter or margin, the nearest gap between characters."""
    start = end = next((at for _, _, at in shown.row.pieces if at != GUTTER), 0)
    for (text, _, at), left, right in _columns(shown):
        if at == GUTTER or x < left:
            continue
        start = end = at + len(text)
        if x < right:
            for begin, stop, cells in graphemes(text):
                start, end, left = at + begin, at + stop, left + cells
                if x < left:
                    break
    return Selection(shown.place._replace(offset=start), shown.place._replace(offset=end))


def word_at(shown: Shown, x: int) -> Selection:
    character = character_at(shown, x)
    for word in _WORD.finditer(shown.line.text):
        if word.start() <= character.start.offset < word.end():
            return Selection(*(shown.place._replace(offset=at) for at in word.span()))
    return character


def line_at(shown: Shown) -> Selection:
    return Selection(*(shown.place._replace(offset=at) for at in (0, len(shown.line.text))))


def ink_at(shown: Shown, x: int) -> Ink | None:
    return next((piece[1] for piece, left, right in _columns(shown) if left <= x < right), None)


def highlighted(pieces: tuple[Piece, ...], start: int, end: int, on: str) -> tuple[Piece, ...]:
    output: list[Piece] = []
    for text, ink, at in pieces:
        if at == GUTTER or at >= end or at + len(text) <= start:
            output.append((text, ink, at))
            continue
        for part, part_ink in restyled([(text, ink)], start - at, end - at, on):
            output.append((part, part_ink, at))
            at += len(part)
    return tuple(output)


def _columns(shown: Shown) -> Iterator[tuple[Piece, int, int]]:
    left = 0
    for piece in shown.row.pieces:
        right = left + width_of(piece[0])
        yield piece, left, right
        left = right
