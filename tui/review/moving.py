"""Going from hunk to hunk, from comment to comment, and to what is searched for."""

from collections.abc import Callable, Collection

from engine.protocol.queries import FindChangeQuery
from tui.review.file import FileBlock
from tui.review.layout import Row
from tui.review.pane import ChangesPane, Spot
from tui.review.state import Review

_Test = Callable[[FileBlock, int], bool]


class Mover:
    """Each method returns what to tell the reader."""

    def __init__(self, review: Review, pane: ChangesPane) -> None:
        self._review, self._pane = review, pane
        self._matching: set[str] = set()  # paths

    def to_file(self, index: int) -> None:
        self._pane.origin = None
        self._pane.jump(Spot(max(min(index, len(self._review.blocks) - 1), 0)))

    async def to_end(self) -> None:
        last = self._review.blocks[-1]
        await self._review.read(last)
        self._pane.go(Spot(last.index, max(len(last.rows) - 2, 0)))

    def to_unseen(self) -> str:
        blocks, at = self._review.blocks, self._pane.cursor.file
        unseen = (
            each for each in (*blocks[at:], *blocks[:at]) if not each.file.seen and each.file.stamp
        )
        if not (block := next(unseen, None)):
            return "You have seen every file."
        self.to_file(block.index)
        return ""

    async def to_hunk(self, by: int) -> str:
        def starts_one(block: FileBlock, at: int) -> bool:
            if (hunk := block.rows[at].hunk) is None:
                return not at and bool(block.layout and not block.layout.comparison.hunks)
            before = (block.rows[each] for each in range(at - 1, -1, -1))
            return next(row for row in before if not row.comment).hunk != hunk

        opened = {each.file.path for each in self._review.blocks if not each.collapsed}
        found = await self._seek(by, opened, starts_one, around=False)
        return "" if found else f"There is no {'later' if by > 0 else 'earlier'} change."

    async def to_comment(self) -> str:
        paths = {each.path for each in self._review.comments.values()}
        found = await self._seek(
            1, paths, lambda b, at: bool(b.rows[at].comment and not b.rows[at].size)
        )
        return "" if found else "There are no comments."

    async def search(self, text: str) -> str:
        review, self._pane.needle = self._review, text.lower()
        query = FindChangeQuery(review.changes.scope, text)
        self._matching = set(await review.session.query(query, list[str]))
        self._matching |= {
            b.file.path for b in review.blocks if text.lower() in b.file.path.lower()
        }
        return await self.to_match(1)

    async def to_match(self, by: int) -> str:
        needle = self._pane.needle
        paths = self._matching | {self._pane.block.file.path}  # with what is unfolded in it
        if await self._seek(by, paths, lambda b, at: needle in _text_of(b, b.rows[at]).lower()):
            count = max(len(self._matching), 1)
            return f"Found in {count:,} file{'s' * (count > 1)}. n next · N previous · Esc ends it"
        self._pane.needle = ""
        return "That is not in these changes."

    async def _seek(
        self, by: int, paths: Collection[str], test: _Test, *, around: bool = True
    ) -> bool:
        """It reads only these `paths`, up to the first that has such a row."""
        pane, start = self._pane, self._pane.cursor
        blocks = self._review.blocks[::by]
        at = start.file if by > 0 else len(blocks) - 1 - start.file
        for turn, block in enumerate(blocks[at:] + (blocks[: at + 1] if around else [])):
            if block.file.path not in paths:
                continue
            await self._review.read(block)
            if block not in self._review.blocks[block.index : block.index + 1]:
                continue  # The list has changed meanwhile.
            if block.collapsed:
                with pane.keeping_place():
                    block.collapsed = False
                    block.changed()
            rows = range(len(block.rows))[::by]
            ahead = (each for each in rows if turn or (each - start.row) * by > 0)
            if (row := next((each for each in ahead if test(block, each)), None)) is not None:
                pane.origin = None
                pane.jump(Spot(block.index, row))
                return True
        return False


def _text_of(block: FileBlock, row: Row) -> str:
    if row.kind != "code" or not (layout := block.layout):
        return block.file.path if row.kind == "head" else ""
    sides = ((layout.old, row.old), (layout.new, row.new))
    return "\n".join(lines[at] for lines, at in sides if at is not None)
