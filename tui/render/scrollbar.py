"""Where the thumb goes. Heights are estimates, so correcting them never moves the text."""

from bisect import bisect_right
from collections.abc import Sequence

from tui.render.block import Place
from tui.render.viewport import Shown, Viewport


class Scrollbar:
    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self._tops = [0]  # of each block, and then the end of the last

    def forget_from(self, index: int) -> None:
        """The blocks from `index` on have changed."""
        del self._tops[index + 1 :]

    def thumb(self, frame: Sequence[Shown]) -> range:
        """The rows that it covers; none if everything fits."""
        viewport = self._viewport
        if not frame:
            return range(0)
        at_start = next(viewport.rows_before(frame[0].place), None) is None
        if at_start and viewport.top is None:
            return range(0)
        height = viewport.height
        total = max(self._measured()[-1], height + 1)
        size = max(min(height * height // total, height - 2), 1)
        travel = height - size
        if viewport.top is None:
            start = travel
        elif at_start:
            start = 0
        else:
            share = self._row_of(frame[0].place) / (total - height)
            start = max(min(round(share * travel), travel - 1), 1)
        return range(start, start + size)

    def drag_to(self, share: float) -> None:
        viewport = self._viewport
        if share >= 1 or not viewport.blocks:
            viewport.top = None
            return
        tops = self._measured()
        row = max(share, 0) * max(tops[-1] - viewport.height, 1)
        index = min(bisect_right(tops, row), len(viewport.blocks)) - 1
        block = viewport.blocks[index]
        within = (row - tops[index]) / (tops[index + 1] - tops[index])
        parts = block.parts(viewport.look(block))
        part = min(int(within * parts), parts - 1)
        line = int((within * parts - part) * len(viewport.lines(block, part)))
        viewport.top = Place(block, part, line)

    def _row_of(self, place: Place) -> float:
        block, viewport = place.block, self._viewport
        top, bottom = self._tops[block.index : block.index + 2]
        within = place.part + place.line / len(viewport.lines(block, place.part))
        return top + (bottom - top) * within / block.parts(viewport.look(block))

    def _measured(self) -> list[int]:
        tops, viewport = self._tops, self._viewport
        for block in viewport.blocks[len(tops) - 1 :]:
            tops.append(tops[-1] + max(block.estimate(viewport.look(block)), 1))
        return tops
