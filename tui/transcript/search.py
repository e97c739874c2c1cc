"""Find. Hits are counted in the source, and only the block that holds the current one is drawn."""

import re
from bisect import bisect_right
from itertools import accumulate, islice, takewhile

from tui.render.block import Block, Place
from tui.render.viewport import Viewport
from tui.transcript.selection import Selection


class Search:
    def __init__(self, query: str, viewport: Viewport) -> None:
        self.query = query
        self.pattern = re.compile(re.escape(query), re.IGNORECASE)
        self.current: Selection | None = None
        self._viewport = viewport
        self._hit: tuple[Block, int] | None = None  # a block, and which of its hits

    def step(self, backwards: bool) -> tuple[int, int]:
        """Go to the next hit, wrapping round. Returns its number, from 1, and the total."""
        blocks, needle = self._viewport.blocks, self.query.lower()
        before = [0, *accumulate(block.count(needle) for block in blocks)]
        total = before[-1]
        if not total:
            self.current = self._hit = None
            return 0, 0
        if self._hit is None:
            number = total - 1 if backwards else 0
        else:
            block, nth = self._hit
            number = (
                before[min(block.index, len(blocks))] + nth + (-1 if backwards else 1)
            ) % total
        index = bisect_right(before, number) - 1
        self._hit = blocks[index], number - before[index]
        self.current = self._locate(*self._hit)
        return number + 1, total

    def _locate(self, block: Block, nth: int) -> Selection:
        if block.foldable:
            block.unfolded = True
        lines = takewhile(lambda at: at[0].block is block, self._viewport.lines_from(Place(block)))
        hits = (
            Selection(*(place._replace(offset=at) for at in match.span()))
            for place, line in lines
            if not line.chrome
            for match in self.pattern.finditer(line.text)
        )
        # A hit in markup has nothing on screen to point at, so the nearest one stands in.
        return [Selection(Place(block), Place(block)), *islice(hits, nth + 1)][-1]
