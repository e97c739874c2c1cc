"""Soft wrapping: where each row of a buffer starts and ends, and which cell the caret is in."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from rich.cells import cell_len, split_graphemes

from tui.composer.buffer import Buffer

# Characters that are drawn as something else. Only the drawing changes, never what is sent.
STAND_IN = re.compile(
    "([\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff])"
)


class Wrapped:
    """A buffer's rows. Only lines that changed are wrapped again."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.rows: list[tuple[int, int]] = [(0, 0)]
        self._text, self._width = "", 0
        self._breaks: dict[str, list[int]] = {}

    def update(self, width: int) -> None:
        text = self.buffer.text
        if (text, width) == (self._text, self._width) and not self.buffer.labels:
            return
        known = self._breaks if width == self._width else {}
        self._text, self._width, self._breaks, self.rows = text, width, {}, []
        offset = 0
        for line in text.split("\n"):
            breaks = known.get(line) or self._wrap(line)
            if not self.buffer.labels or not STAND_IN.search(line):  # a token's label can change
                self._breaks[line] = breaks
            start = offset
            for end in breaks:
                self.rows.append((start, offset + end))
                start = offset + end
            offset += len(line) + 1

    def stand_in(self, character: str) -> str:
        return "    " if character == "\t" else self.buffer.labels.get(character, "\ufffd")

    def caret(self) -> tuple[int, int]:
        """Its row and column."""
        row = bisect_right(self.rows, self.buffer.caret, key=lambda row: row[0]) - 1
        before = self.buffer.text[self.rows[row][0] : self.buffer.caret]
        return row, cell_len(STAND_IN.sub(lambda match: self.stand_in(match[0]), before))

    def offset_at(self, row: int, column: int) -> int:
        start, end = self.rows[row]
        wraps = self.buffer.text[end : end + 1] not in ("", "\n")
        for first, last, cells in self.clusters(self.buffer.text[start:end]):
            column -= cells
            if column < 0 or (wraps and start + last == end):
                return start + first
        return end

    def clusters(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, end and width of each thing that the user sees as one character."""
        offset = 0
        for index, part in enumerate(STAND_IN.split(text)):
            spans = [(0, 1, len(self.stand_in(part)))] if index % 2 else split_graphemes(part)[0]
            for start, end, cells in spans:
                yield offset + start, offset + end, cells
            offset += len(part)

    def _wrap(self, line: str) -> list[int]:
        """The end of each row."""
        breaks, start = [], 0
        while (end := self._fit(line, start)) < len(line):
            space = line.rfind(" ", start, end + 1)  # a space may hang in the caret's spare cell
            start = space + 1 if space > start else end
            breaks.append(start)
        return [*breaks, len(line)]

    def _fit(self, line: str, start: int) -> int:
        head = line[start : start + self._width + 1]
        if head.isascii() and head.isprintable():
            return min(len(line), start + self._width)
        used, head = 0, line[start : start + 12 * self._width]  # a cluster has many characters
        for first, _, cells in self.clusters(head):
            used += cells
            if used > self._width and first:
                return start + first
        return start + len(head)
