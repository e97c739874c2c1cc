"""A command's report as a block, in which all of its text shows as it is."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from engine.protocol.views import Report
from tui.plaintext import printable
from tui.render.block import PART_LINES, Block, Look, parts_for
from tui.render.lines import ACCENT, BLANK, BOLD, MUTED, PLAIN, AnyLine, Columns, Ink, Line, Spans
from tui.render.lines import indented as with_gutter
from tui.render.markdown.inline import linked
from tui.render.wrap import width_of


class ReportBlock(Block):
    def __init__(self, report: Report, gutter: Spans = ()) -> None:
        """With a gutter it stands among the transcript's blocks."""
        self._report, self._gutter, self.spaced = report, gutter, bool(gutter)

    def parts(self, look: Look) -> int:
        return parts_for(len(self._lines))

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        lines = self._lines[part * PART_LINES : (part + 1) * PART_LINES]
        return [with_gutter(line, self._gutter) for line in lines]

    def estimate(self, look: Look) -> int:
        return len(self._lines)

    def count(self, needle: str) -> int:
        return sum(line.text.lower().count(needle) for line in self._lines)

    @cached_property
    def _lines(self) -> list[AnyLine]:
        report = self._report
        output = [line._replace(fit="cells") for line in _text(report.output, PLAIN)]
        parts = _text(report.intro, PLAIN), output, [*self._table()], _text(report.hint, MUTED)
        return [line for part in parts if part for line in (BLANK, *part)][1:]

    def _table(self) -> Iterator[Columns]:
        heads = self._report.columns
        rows = [[" ".join(printable(cell).split()) for cell in row] for row in self._report.rows]
        count = max(map(len, (heads, *rows)))
        rows = [[*row, *[""] * (count - len(row))] for row in (heads, *rows) if row]
        widths = tuple(max(map(width_of, column)) for column in zip(*rows, strict=True))
        for number, row in enumerate(rows):
            inks = [BOLD] * count if heads and not number else [ACCENT, *[PLAIN] * (count - 1)]
            cells = (Line(tuple(linked(*cell))) for cell in zip(row, inks, strict=True))
            yield Columns(tuple(cells), widths, divider="  ")


def _text(text: str, ink: Ink) -> list[Line]:
    lines = printable(text).strip("\n").split("\n") if text else []
    return [Line(tuple(linked(line, ink))) for line in lines]
