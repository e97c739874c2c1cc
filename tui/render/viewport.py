"""A window onto a list of blocks. Its work depends on its own size, never on the list's."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from time import monotonic
from typing import NamedTuple

from tui.render.block import Block, Look, Place
from tui.render.diff import SIDE_BY_SIDE_FROM
from tui.render.lines import BLANK, AnyLine
from tui.render.wrap import Row, wrap


class Shown(NamedTuple):
    place: Place
    line: AnyLine
    row: Row


class Viewport:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.width, self.height = 80, 24
        self.unfolded = False
        self.top: Place | None = None  # None follows the end
        self.cached_lines = lru_cache(maxsize=256)(self._make_lines)

    def look(self, block: Block) -> Look:
        unfolded = self.unfolded if block.unfolded is None else block.unfolded
        return Look(unfolded, self.width >= SIDE_BY_SIDE_FROM)

    def lines(self, block: Block, part: int) -> Sequence[AnyLine]:
        return self.cached_lines(block, part, self.look(block), block.revision)

    def forget_lines(self) -> None:
        """For when blocks have gone, which the cache would keep alive."""
        self.cached_lines.cache_clear()

    def frame(self) -> list[Shown]:
        """The rows on screen. Once the end is among them, it is followed again."""
        if self.top is not None:
            self.top = self._clamped(self.top) if self.blocks else self.top
            rows = list(islice(self.rows_from(self.top), self.height + 1))
            if len(rows) > self.height:
                return rows[:-1]
            self.top = None
        return list(islice(self.rows_before(None), self.height))[::-1]

    def prepare(self, until: float) -> bool:
        """Render the end ahead of a frame. False if the time was up first."""
        rows = islice(self.rows_before(None), self.height)
        return self.top is not None or all(monotonic() < until for _ in rows)

    def scroll(self, rows: int) -> None:
        frame = self.frame()
        if not frame or not rows or (rows > 0 and self.top is None):
            return
        start = frame[0].place
        if rows > 0:
            passed = list(islice(self.rows_from(start), rows + 1))
        else:
            passed = list(islice(self.rows_before(start), -rows))
        self.top = passed[-1].place if passed else start

    def to_top(self) -> None:
        self.top = Place(self.blocks[0]) if self.blocks else None

    def reveal(self, place: Place) -> None:
        """Put `place` a third of the way down."""
        above = list(islice(self.rows_before(place), self.height // 3))
        self.top = above[-1].place if above else place

    def lines_from(self, start: Place) -> Iterator[tuple[Place, AnyLine]]:
        if not self.blocks:
            return
        first, part, line, _ = self._clamped(start).order
        for index in range(first, len(self.blocks)):
            block = self.blocks[index]
            for number in range(part, block.parts(self.look(block))):
                lines = self.lines(block, number)
                for at in range(line, len(lines)):
                    yield Place(block, number, at), lines[at]
                line = 0
            part = 0

    def rows_from(self, start: Place) -> Iterator[Shown]:
        skip = start.offset
        for place, line in self.lines_from(start):
            rows = wrap(line, self.width)
            for at in range(_row_at(rows, skip), len(rows)):
                yield Shown(place._replace(offset=rows[at].start), line, rows[at])
            skip = 0

    def rows_before(self, end: Place | None) -> Iterator[Shown]:
        """Upwards from the row above `end`, or from the very last row."""
        if not self.blocks:
            return
        end = end and self._clamped(end)
        for index in range(end.block.index if end else len(self.blocks) - 1, -1, -1):
            block = self.blocks[index]
            for part in range(end.part if end else block.parts(self.look(block)) - 1, -1, -1):
                lines = self.lines(block, part)
                for at in range(end.line if end and lines else len(lines) - 1, -1, -1):
                    rows = wrap(lines[at], self.width)
                    for row in reversed(rows[: _row_at(rows, end.offset)] if end else rows):
                        yield Shown(Place(block, part, at, row.start), lines[at], row)
                    end = None
                end = None

    def _clamped(self, place: Place) -> Place:
        """The nearest place that still exists: blocks fold, shrink and get replaced."""
        block = self.blocks[min(place.block.index, len(self.blocks) - 1)]
        part = min(place.part, block.parts(self.look(block)) - 1)
        line = min(place.line, max(len(self.lines(block, part)) - 1, 0))
        return Place(block, part, line, place.offset)

    @staticmethod
    def _make_lines(block: Block, part: int, look: Look, revision: int) -> Sequence[AnyLine]:
        lines = block.lines(part, look)
        return (BLANK, *lines) if block.spaced and part == 0 else lines


def _row_at(rows: Sequence[Row], offset: int) -> int:
    if not offset:
        return 0
    return max(sum(row.start <= offset for row in rows) - 1, 0)
