"""A buffer as it is edited and drawn: wrapped, scrolled and with a caret."""

from rich.segment import Segment

from engine.prompt.marks import plain
from tui.composer.buffer import Buffer
from tui.composer.inks import Inks, Row
from tui.composer.wrap import STAND_IN, Wrapped


class Editor:
    def __init__(self, text: str = "") -> None:
        self.buffer = Buffer(text)
        self.width = 76
        self._wrapped = Wrapped(self.buffer)
        self._top = self._height = 0
        self._goal = (-1, 0)  # where the last Up or Down ended, and the column that it aimed for

    @property
    def out_of_view(self) -> tuple[int, int]:
        """How many rows are hidden above and below."""
        return self._top, len(self._wrapped.rows) - self._top - self._height

    def move_rows(self, step: int) -> bool:
        """False if there is no row in that direction."""
        self._wrapped.update(self.width)
        row, column = self._wrapped.caret()
        if not 0 <= row + step < len(self._wrapped.rows):
            return False
        if self._goal[0] == self.buffer.caret:
            column = self._goal[1]
        self.buffer.move(self._wrapped.offset_at(row + step, column))
        self._goal = (self.buffer.caret, column)
        return True

    def click(self, row: int, column: int) -> None:
        if 0 <= row < self._height:
            self.buffer.move(self._wrapped.offset_at(self._top + row, column))

    def draw(self, limit: int, inks: Inks, *, caret: bool) -> tuple[list[Row], tuple[int, int]]:
        """At most `limit` rows around the caret, and the caret's row and column among them."""
        self._wrapped.update(self.width)
        rows = self._wrapped.rows
        row, column = self._wrapped.caret()
        self._height = min(limit, len(rows))
        self._top = min(max(self._top, row - self._height + 1), row, len(rows) - self._height)
        drawn = [
            self._draw_row(*rows[index], inks, caret=caret and index == row)
            for index in range(self._top, self._top + self._height)
        ]
        return drawn, (row - self._top, column)

    def _draw_row(self, start: int, end: int, inks: Inks, *, caret: bool) -> Row:
        text, at = self.buffer.text, self.buffer.caret
        if not caret:
            return self._segments(text[start:end], inks)
        after = at + next(self._wrapped.clusters(text[at:end]), (0, 0))[1]
        under = "".join(segment.text for segment in self._segments(text[at:after], inks)) or " "
        return [
            *self._segments(text[start:at], inks),
            Segment(under, inks.caret),
            *self._segments(text[after:end], inks),
        ]

    def _segments(self, text: str, inks: Inks) -> Row:
        return [
            Segment(self._wrapped.stand_in(part), inks.accent)
            if index % 2
            else Segment(plain(part), inks.text)
            for index, part in enumerate(STAND_IN.split(text))
            if part
        ]
