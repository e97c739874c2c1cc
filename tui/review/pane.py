"""All files in one scroll, with a cursor that is always on screen."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from textual import events

from themes.schema import Theme
from tui.render.block import Place
from tui.render.diff import SIDE_BY_SIDE_FROM
from tui.render.lines import Ink
from tui.render.margins import MARGINS, Pieces
from tui.render.pane import Pane
from tui.render.viewport import Shown
from tui.render.wrap import GUTTER, Piece, wrap
from tui.review.file import FileBlock
from tui.review.layout import Row

_KEPT_IN_SIGHT = 3  # rows beyond the cursor


class Spot(NamedTuple):
    file: int
    row: int = 0


class ChangesPane(Pane):
    def __init__(self, blocks: list[FileBlock], theme: Theme) -> None:
        super().__init__(blocks, theme)
        self.blocks = blocks
        self.cursor = Spot(0)
        self.origin: int | None = None  # the row of the cursor's file at which a selection began
        self.needle = ""
        self.drawn: Callable[[], None] = lambda: None
        self.activate: Callable[[], None] = lambda: None  # as Enter does
        self._split: bool | None = None  # the reader's choice
        self._dragging = False
        self._viewport.to_top()

    @property
    def block(self) -> FileBlock:
        return self.blocks[self.cursor.file]

    @property
    def row(self) -> Row:
        return self.block.rows[self.cursor.row]

    @property
    def selected(self) -> range:
        """Rows of the cursor's file: the selection, or else the cursor's own."""
        ends = (self.cursor.row, self.cursor.row if self.origin is None else self.origin)
        return range(min(ends), max(ends) + 1)

    @property
    def in_sight(self) -> range:
        """Of the files."""
        frame = self._frame
        first, last = (frame[0].place, frame[-1].place) if frame else (None, None)
        return range(first.block.index, last.block.index + 1) if first and last else range(0)

    @property
    def split(self) -> bool:
        return (
            self.size.width - MARGINS >= SIDE_BY_SIDE_FROM if self._split is None else self._split
        )

    def toggle_split(self) -> None:
        with self.keeping_place():
            self._split = not self.split

    def on_resize(self) -> None:
        if any(block.split != self.split for block in self.blocks[:1]):
            with self.keeping_place():
                pass

    def step(self, by: int, *, selecting: bool = False) -> None:
        """To the next row that is not blank. A selection stays in its file."""
        if selecting and self.origin is None:
            self.origin = self.cursor.row
        for spot, row in self.rows_beyond(self.cursor, by):
            if self.origin is not None and spot.file != self.cursor.file:
                return
            if row.kind != "blank":
                return self.go(spot)

    def rows_beyond(self, start: Spot, by: int) -> Iterator[tuple[Spot, Row]]:
        for file in range(start.file, len(self.blocks) if by > 0 else -1, by):
            rows = self.blocks[file].rows
            first = start.row + by if file == start.file else 0 if by > 0 else len(rows) - 1
            for at in range(first, len(rows) if by > 0 else -1, by):
                yield Spot(file, at), rows[at]

    def go(self, spot: Spot, y: int | None = None) -> None:
        """With `y`, the cursor comes to that row of the screen. Otherwise it scrolls as needed."""
        self.origin = self.origin if spot.file == self.cursor.file else None
        before, self.cursor = self.cursor, spot
        height = self._viewport.height
        spare = min(_KEPT_IN_SIGHT, (height - 1) // 2)
        tall = len(self._wrapped(self._place))
        lowest = max(height - spare - tall, min(spare, 1))
        if y is not None:
            self._put_at(y)
        elif (now := self._y()) is None:
            self._put_at(lowest if spot > before else spare)
        elif not spare <= now <= lowest:
            self._put_at(min(max(now, spare), lowest))
        self._paint()

    def jump(self, spot: Spot) -> None:
        """With what follows it in sight."""
        self.go(spot, self._viewport.height // 4 if spot.row else 0)

    @contextmanager
    def keeping_place(self) -> Iterator[None]:
        """Around any change of rows: the cursor stays on its line, and where it is on screen."""
        before = (self.block, self.row, self._y()) if self.blocks else None
        rows, count = before[0].rows if before else [], len(self.blocks)
        try:
            yield
        finally:
            self._share_split()
            self._frame, self._viewport.top = [], None
            self._bar.forget_from(0 if count != len(self.blocks) else self.cursor.file)
            if self.blocks:
                block, row, y = before or (self.blocks[0], Row("head"), 0)
                listed = block in self.blocks[block.index : block.index + 1]
                if listed and block.rows == rows:
                    self.cursor = Spot(block.index, self.cursor.row)
                else:
                    self.cursor, self.origin = self._found(block, row), None
                self._put_at(max(y or 0, min(self.cursor.row, 1)))
            self._paint()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == 1 and (spot := self._spot_under(event)):
            extends = event.shift and spot.file == self.cursor.file
            self.origin = (
                (self.cursor.row if self.origin is None else self.origin) if extends else None
            )
            self.cursor, self._dragging = spot, True
            self.capture_mouse()
            self._paint()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        spot = self._spot_under(event) if self._dragging else None
        if spot and spot.file == self.cursor.file and spot != self.cursor:
            self.origin = self.cursor.row if self.origin is None else self.origin
            self.go(spot)

    def on_mouse_up(self) -> None:
        self._dragging = False

    def on_click(self, event: events.Click) -> None:
        event.stop()
        if self.origin is None and self._spot_under(event):
            once = self.row.kind in ("fold", "head")
            if event.chain == (1 if once else 2):
                self.activate()

    def _spot_under(self, event: events.MouseEvent) -> Spot | None:
        x, y = event.get_content_offset_capture(self)
        if (
            not self._frame
            or self._on_scrollbar(x)
            or (y >= len(self._frame) and not self._dragging)
        ):
            return None
        spot = _spot_of(self._frame[max(min(y, len(self._frame) - 1), 0)].place)
        return Spot(spot.file) if y == 0 and not self._dragging else spot

    @property
    def _place(self) -> Place:
        return self.block.place_of(self.cursor.row)

    def _wrapped(self, place: Place) -> Sequence[object]:
        return wrap(self._viewport.lines(place.block, place.part)[place.line], self._viewport.width)

    def _y(self) -> int | None:
        rows = (y for y, shown in enumerate(self._frame) if _spot_of(shown.place) == self.cursor)
        return next(rows, None)

    def _put_at(self, y: int) -> None:
        above = list(islice(self._viewport.rows_before(self._place), y))
        self._viewport.top = above[-1].place if above else self._place

    def _share_split(self) -> None:
        split = self.split
        for block in self.blocks:
            if block.split != split:
                block.split = split
                block.changed()

    def _found(self, block: FileBlock, row: Row) -> Spot:
        """The row nearest to one that has gone, in the file of that name if it is listed."""
        path = block.file.path
        same = next((each for each in self.blocks if each.file.path == path), None)
        if not same:
            return Spot(min(block.index, len(self.blocks) - 1))
        if row.kind in ("head", "remark"):
            return Spot(same.index)
        if row.kind == "blank":
            return Spot(same.index, max(len(same.rows) - 2, 0))

        def distance(at: int) -> float:
            other = same.rows[at]
            if row.comment and other.comment:
                return -1 if other.comment.id == row.comment.id else float("inf")
            if row.comment:
                mine, its = row.comment.last - 1, other.old if row.comment.removed else other.new
                return float("inf") if its is None else abs(its - mine)
            pairs = ((row.new, other.new), (row.old, other.old))
            gaps = (abs(its - mine) for mine, its in pairs if mine is not None and its is not None)
            return next(gaps, float("inf"))

        return Spot(same.index, min(range(len(same.rows)), key=distance))

    def _compose_frame(self) -> None:
        viewport, (width, height) = self._viewport, self.size
        resized = (viewport.width, viewport.height) != (max(width - MARGINS, 1), height)
        if resized and (y := self._y()) is not None:  # As when a question opens below the cursor.
            viewport.width, viewport.height = max(width - MARGINS, 1), height
            lowest = height - len(self._wrapped(self._place))
            self._put_at(max(min(y, lowest), min(self.cursor.row, 1, height - 1)))
        super()._compose_frame()
        if self._frame:  # Rows come as files are read, so following the end would lose the top.
            self._viewport.top = self._frame[0].place
        self.drawn()

    def _decorated(self, frame: Sequence[Shown]) -> list[Pieces]:
        if not frame:
            return []
        spots = [_spot_of(shown.place) for shown in frame]
        covered = spots[0].row > 0 and len(frame) > 1  # by its file's heading, which sticks
        if self.cursor not in spots[covered:]:  # The wheel has moved, and takes the cursor along.
            self.origin = None
            self.cursor = spots[covered] if self.cursor < spots[covered] else spots[-1]
        rows = [self._marked(shown, spot) for shown, spot in zip(frame, spots, strict=True)]
        if covered:
            heading = self._viewport.lines(frame[0].place.block, 0)[0]
            rows[0] = wrap(heading, self._viewport.width)[0].pieces
        return rows

    def _marked(self, shown: Shown, spot: Spot) -> Pieces:
        pieces = shown.row.pieces
        if self.needle:
            pieces = _with_matches(pieces, shown.line.text, self.needle, spot == self.cursor)
        if spot.file != self.cursor.file:
            return pieces
        row = self.block.rows[spot.row]
        if spot.row in self.selected:
            here = spot == self.cursor and not shown.place.offset
            lead = next((at for at, each in enumerate(pieces) if each[2] != GUTTER), 3)
            lit = [(text, ink._replace(on="selection"), at) for text, ink, at in pieces[1:lead]]
            mark = ("❯" if here else " ", Ink("accent", "selection", bold=True), GUTTER)
            return (mark, *lit, *pieces[lead:])
        if self.origin is None and row.hunk is not None and row.hunk == self.row.hunk:
            return (("▏", Ink("accent"), GUTTER), *pieces[1:])
        return pieces


def _spot_of(place: Place) -> Spot:
    assert isinstance(place.block, FileBlock)
    return Spot(place.block.index, place.block.row_at(place))


def _with_matches(pieces: Pieces, text: str, needle: str, current: bool) -> Pieces:
    lowered, marked = text.lower(), set[int]()
    at = lowered.find(needle)
    while at >= 0:
        marked.update(range(at, at + len(needle)))
        at = lowered.find(needle, at + len(needle))
    if not marked:
        return pieces
    found: list[Piece] = []
    for words, ink, start in pieces:
        if start == GUTTER:
            found.append((words, ink, start))
            continue
        lit = ink._replace(on="current" if current else "found")
        found += [(c, lit if at in marked else ink, at) for at, c in enumerate(words, start)]
    return tuple(found)
