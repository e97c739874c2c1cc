"""A compared file as rows: its hunks, their context, the folds between them, and comments."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from engine.prompt.comments import lines_of, relocated
from engine.protocol.review import CONTEXT, Comment, Comparison
from tui.render.diff import paired

_SMALLEST_FOLD = 3  # lines


class Row(NamedTuple):
    """Lines count from 0, with None for a side that lacks this one."""

    kind: Literal["head", "remark", "fold", "code", "comment", "blank"]
    old: int | None = None
    new: int | None = None
    hunk: int | None = None
    size: int = 0  # of a fold; of a comment, how many of its lines come before this one
    text: str = ""  # of a remark
    comment: Comment | None = None


class Layout:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.old, self.new = lines_of(comparison.old), lines_of(comparison.new)
        self._pairs: dict[int, list[tuple[int | None, int | None]]] = {}

    def rows(
        self, comments: Iterable[Comment] = (), opened: Iterable[range] = (), *, split: bool = False
    ) -> list[Row]:
        """`opened` has lines of the new side that are shown though they are far from any hunk."""
        rows = [Row("remark", text=remark) for remark in self.comparison.remarks]
        shown = {line for lines in opened for line in lines}
        under: dict[tuple[bool, int | None], list[Row]] = {}
        for comment in comments:
            if not (placed := self._placed(comment)):
                text = "its lines are not here now" * bool(comment.first)
                rows += _comment_rows(comment, text)
                continue
            under.setdefault((placed.removed, placed.last - 1), []).extend(_comment_rows(placed))
            shown.update(() if placed.removed else range(placed.first - 1, placed.last))
        for row in self._code(shown, split=split):
            rows.append(row)
            if under and row.kind == "code":
                rows += [*under.pop((True, row.old), ()), *under.pop((False, row.new), ())]
        return rows + [row for left in under.values() for row in left]

    def pairs(self, hunk: int) -> list[tuple[int | None, int | None]]:
        """Each removed line of a hunk beside the added one that is most like it."""
        if hunk not in self._pairs:
            a, a_end, b, b_end = self.comparison.hunks[hunk]
            self._pairs[hunk] = [
                (None if old is None else a + old, None if new is None else b + new)
                for old, new in paired(self.old[a:a_end], self.new[b:b_end])
            ]
        return self._pairs[hunk]

    def comment_on(self, rows: Sequence[Row], id: str, revision: str | None) -> Comment:
        """With no text yet. Without a row of code it is about the whole file."""
        code = list(self._unfolded(rows))
        quote: list[str] = []
        for hunk, group in groupby(code, key=lambda row: row.hunk):
            run = list(group)
            if hunk is not None:
                quote += [f"-{self.old[row.old]}" for row in run if row.old is not None]
            sign = " " if hunk is None else "+"
            quote += [sign + self.new[row.new] for row in run if row.new is not None]
        new = [row.new + 1 for row in code if row.new is not None]
        lines = new or [row.old + 1 for row in code if row.old is not None] or [0]
        removed = bool(code and not new)
        path = self.comparison.path
        return Comment(id, path, "", lines[0], lines[-1], removed, tuple(quote), revision)

    def line_near(self, row: Row) -> int:
        """Of the new side, counted from 1."""
        if row.comment and not row.comment.removed:
            return max(row.comment.first, 1)
        if row.new is not None:
            return row.new + 1
        hunks = self.comparison.hunks
        return max(min(hunks[row.hunk or 0].new + 1, len(self.new)), 1) if hunks else 1

    def _placed(self, comment: Comment) -> Comment | None:
        lines = self.old if comment.removed else self.new
        placed = relocated(comment, lines) if comment.first else None
        return placed if placed and placed.last <= len(lines) else None

    def _unfolded(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row.kind == "code":
                yield row
            elif row.kind == "fold" and row.new is not None:
                yield from (Row("code", new=row.new + at) for at in range(row.size))

    def _code(self, shown: set[int], *, split: bool) -> Iterator[Row]:
        old = new = 0
        for number, (a, a_end, b, b_end) in enumerate(self.comparison.hunks):
            near = {*range(b - CONTEXT, b), *(range(new, new + CONTEXT) if number else ())}
            yield from _context(range(new, b), old - new, near, shown)
            removed = [(at, None) for at in range(a, a_end)]
            added = [(None, at) for at in range(b, b_end)]
            for pair in self.pairs(number) if split else [*removed, *added]:
                yield Row("code", *pair, number)
            old, new = a_end, b_end
        near = set(range(new, new + CONTEXT)) if self.comparison.hunks else set()
        yield from _context(range(new, len(self.new)), old - new, near, shown)
        texts = {"old": self.comparison.old, "new": self.comparison.new}
        if self.comparison.hunks and new == len(self.new):
            unended = [name for name, text in texts.items() if text[-1:] not in ("", "\n")]
            if len(unended) == 1:
                yield Row("remark", text=f"The {unended[0]} file has no line break at its end.")


def _comment_rows(comment: Comment, remark: str = "") -> list[Row]:
    count = comment.text.count("\n") + 1
    return [Row("comment", size=at, text=remark, comment=comment) for at in range(count)]


def _context(lines: range, to_old: int, near: set[int], shown: set[int]) -> Iterator[Row]:
    for is_shown, group in groupby(lines, key=lambda line: line in near or line in shown):
        run = list(group)
        if is_shown or len(run) < _SMALLEST_FOLD:
            yield from (Row("code", line + to_old, line) for line in run)
        else:
            yield Row("fold", run[0] + to_old, run[0], size=len(run))
