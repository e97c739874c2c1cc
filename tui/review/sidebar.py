"""The list of changed files, with their counts."""

from collections.abc import Callable

from rich.cells import cell_len
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from themes.schema import Theme
from tui.render.lines import Ink, Line
from tui.render.palette import Palette
from tui.render.wrap import wrap
from tui.review.file import FileBlock, count_spans
from tui.review.state import Review

_MARKS = {
    "modified": ("M", "warning"),
    "added": ("A", "success"),
    "deleted": ("D", "error"),
    "renamed": ("R", "link"),
}
_WHEEL_ROWS = 3


class FileList(Widget):
    ALLOW_SELECT = False

    def __init__(self, review: Review, theme: Theme, chosen: Callable[[int], None]) -> None:
        super().__init__()
        self._review, self._theme, self._chosen = review, theme, chosen
        self._palette: Palette | None = None
        self._entries: list[FileBlock | str] = []  # files, and the folders above them
        self._rows: dict[int, int] = {}  # of each file
        self._listed: tuple[object, bool] | None = None
        self._shown: object = None
        self._current = self._top = 0
        self._lit = False

    def show(self, current: int, *, grouped: bool, lit: bool) -> None:
        """`lit` if it has the keys."""
        review = self._review
        if not self._listed or self._listed[0] is not review.changes or self._listed[1] != grouped:
            self._listed = review.changes, grouped
            self._list(grouped)
        if (shown := (current, grouped, lit, review.revision, self.size)) != self._shown:
            self._shown, self._current, self._lit = shown, current, lit
            self._reveal()

    def on_resize(self) -> None:
        self._reveal()

    def on_click(self, event: events.Click) -> None:
        event.stop()
        for entry in self._entries[self._top + event.y :][:2]:
            if isinstance(entry, FileBlock):
                return self._chosen(entry.index)

    def on_mouse_scroll_up(self) -> None:
        self._scroll_to_row(self._top - _WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self._scroll_to_row(self._top + _WHEEL_ROWS)

    def render_line(self, y: int) -> Strip:
        width, at = self.size.width, self._top + y
        self._palette = self._palette or Palette(self._theme, coloured=not self.app.no_color)
        line = self._line(self._entries[at], width) if at < len(self._entries) else Line()
        return Strip(self._palette.segments(wrap(line, max(width, 1))[0].pieces), width)

    def _list(self, grouped: bool) -> None:
        self._entries, self._rows, above = [], {}, ""
        for block in self._review.blocks:
            if grouped and (folder := _parted(block)[0]) != above:
                self._entries.append((above := folder) or "./")
            self._rows[block.index] = len(self._entries)
            self._entries.append(block)

    def _reveal(self) -> None:
        row, height = self._rows.get(self._current, 0), self.size.height
        spare = min(2, max(height - 1, 0) // 2)
        self._scroll_to_row(max(min(self._top, row - spare), row + spare + 1 - max(height, 1)))

    def _scroll_to_row(self, top: int) -> None:
        self._top = max(min(top, len(self._entries) - self.size.height), 0)
        self.refresh()

    def _line(self, entry: FileBlock | str, width: int) -> Line:
        if isinstance(entry, str):
            return Line(((f" {_tail(entry, width - 2)}", Ink("muted")),), fit="clip")
        file, here = entry.file, entry.index == self._current
        letter, colour = ("✓", "success") if file.seen else _MARKS[file.status]
        remarks = f" ✎{len(entry.comments)}" * bool(entry.comments)
        counts = ((remarks, Ink("warning")), *count_spans(file.added, file.removed), (" ", Ink()))
        room = max(width - 4 - sum(len(text) for text, _ in counts), 1)
        name = _tail(_parted(entry)[1] if self._listed and self._listed[1] else file.path, room)
        spans = (
            ("❯ " if here and self._lit else "▌ " if here else "  ", Ink("accent", bold=True)),
            (f"{letter if file.stamp else ' '} ", Ink(colour)),
            (
                name + " " * (room - cell_len(name)),
                Ink("muted" if file.seen else "text", bold=here),
            ),
            *counts,
        )
        return Line(spans, fill="selection" if here and self._lit else "", fit="clip")


def _parted(block: FileBlock) -> tuple[str, str]:
    cut = block.file.path.rfind("/", 0, -1) + 1
    return block.file.path[:cut], block.file.path[cut:]


def _tail(text: str, width: int) -> str:
    """A path's end says the most."""
    if cell_len(text) <= width:
        return text
    text = text[-width:]
    while text and cell_len(text) >= width:
        text = text[1:]
    return f"…{text}"
