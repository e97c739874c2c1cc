"""The widget under the transcript and the dialogs' views: rows, a wheel and a scrollbar."""

from collections.abc import Sequence

from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from themes.schema import Theme
from tui.render.block import Block
from tui.render.margins import MARGINS, Pieces, fit, framed
from tui.render.palette import Palette
from tui.render.scrollbar import Scrollbar
from tui.render.viewport import Shown, Viewport

_WHEEL_ROWS = 3


class Pane(Widget):
    """Draws its own scrollbar, since Textual's needs a layout pass whenever the text grows."""

    ALLOW_SELECT = False

    def __init__(self, blocks: Sequence[Block], theme: Theme, classes: str | None = None) -> None:
        super().__init__(classes=classes)
        self.auto_links = False  # or Textual repaints whenever the mouse crosses a link
        self._theme = theme
        self._palette: Palette | None = None
        self._viewport = Viewport(blocks)
        self._bar = Scrollbar(self._viewport)
        self._frame: list[Shown] = []
        self._thumb = range(0)
        self._grip: int | None = None  # the row of the thumb that the mouse holds
        self._painted: list[Pieces] = []
        self._strips: dict[Pieces, Strip] = {}
        self._painted_size = (0, 0)

    def set_theme(self, theme: Theme) -> None:
        self._theme, self._palette = theme, None
        self._painted, self._strips = [], {}
        self._paint()

    def scroll_rows(self, rows: int) -> None:
        self._viewport.scroll(rows)
        self._paint()

    def page(self, direction: int) -> None:
        self.scroll_rows(direction * max(self._viewport.height - 2, 1))

    def to_top(self) -> None:
        self._viewport.to_top()
        self._paint()

    def to_bottom(self) -> None:
        self._viewport.top = None
        self._paint()

    def render_line(self, y: int) -> Strip:
        return self._rows(y, y + 1)[0]

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(_WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        x, y = event.get_content_offset_capture(self)
        if event.button == 1 and self._on_scrollbar(x):
            self._grip = y - self._thumb.start if y in self._thumb else len(self._thumb) // 2
            self.capture_mouse()
            if y not in self._thumb:
                self._drag_thumb(y - self._grip)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._grip is not None:
            self._drag_thumb(event.get_content_offset_capture(self).y - self._grip)

    def on_mouse_up(self) -> None:
        self._grip = None
        self.release_mouse()

    def _on_scrollbar(self, x: int) -> bool:
        return bool(self._thumb) and x >= self.size.width - 2

    def _drag_thumb(self, y: int) -> None:
        self._bar.drag_to(y / max(self._viewport.height - len(self._thumb), 1))
        self._paint()

    def _rows(self, start: int, end: int) -> list[Strip]:
        if self._painted_size != self.size:
            self._compose_frame()
        strips = [self._strips[pieces] for pieces in self._painted[start:end]]
        return strips + [Strip.blank(self.size.width)] * (end - start - len(strips))

    def _paint(self) -> None:
        """Bring the screen up to date, sending only the rows that changed."""
        if not self.is_attached or not self.size:
            self._painted_size = (0, 0)
            return
        before = self._painted
        self._compose_frame()
        changed = [
            Region(0, y, self.size.width, 1)
            for y, pieces in enumerate(self._painted)
            if y >= len(before) or pieces != before[y]
        ]
        if changed:
            self.refresh(*changed)

    def _compose_frame(self) -> None:
        self._painted_size = self.size
        fit(viewport := self._viewport, *self.size)
        self._frame = viewport.frame()
        self._thumb = self._bar.thumb(self._frame)
        self._painted = framed(self._decorated(self._frame), viewport, self._thumb)
        self._palette = self._palette or Palette(self._theme, coloured=not self.app.no_color)
        self._strips = {
            pieces: self._strips.get(pieces)
            or Strip(self._palette.segments(pieces), viewport.width + MARGINS)
            for pieces in self._painted
        }

    def _decorated(self, frame: Sequence[Shown]) -> list[Pieces]:
        return [shown.row.pieces for shown in frame]
