"""A heading and a few rows, each of which opens something when clicked."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple

from textual import events
from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from tui.chat.tasks import Spawn
from tui.commands.frontend import Frontend

_MARKS = {"running": ("●", "$accent"), "done": ("✓", "$success"), "failed": ("✗", "$error")}
_STOPPED = ("■", "$warning")


class Row(NamedTuple):
    status: str
    label: str
    detail: str
    figures: str
    open: Callable[[], Coroutine[Any, Any, None]]


class Panel(Widget):
    DEFAULT_CSS = "Panel { height: auto; padding: 0 2; }"

    def __init__(self, ui: Frontend, spawn: Spawn) -> None:
        super().__init__()
        self.ui, self._spawn = ui, spawn
        self._height = 0

    @property
    def wanted(self) -> bool:
        return bool(self.rows())

    @property
    def room(self) -> int:
        """In rows, under the heading."""
        return max(self.app.size.height // 7, 1)

    def heading(self) -> tuple[Content, str]:
        """Its left and right ends."""
        raise NotImplementedError

    def rows(self) -> Sequence[Row]:
        """The last ones are shown if not all fit."""
        raise NotImplementedError

    def update(self, *, covered: bool) -> None:
        self.display = self.wanted and not covered
        if self.display:
            self.refresh(layout=1 + len(self._shown()) != self._height)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._height = 1 + len(self._shown())
        return self._height

    def render(self) -> Content:
        if not self.wanted:
            return Content()
        lines = [self._spread(*self.heading())]
        for row in self._shown():
            mark, style = _MARKS.get(row.status, _STOPPED)
            label = Content(row.label).truncate(self.size.width // 2, ellipsis=True)
            left = Content.assemble((f"{mark} ", style), label, (f"  {row.detail}", "$muted"))
            lines.append(self._spread(left, row.figures))
        return Content("\n").join(lines)

    def on_click(self, event: events.Click) -> None:
        if 0 < event.y <= len(shown := self._shown()):
            self._spawn(shown[event.y - 1].open())

    def _shown(self) -> Sequence[Row]:
        return self.rows()[-self.room :]

    def _spread(self, left: Content, right: str) -> Content:
        """The right end loses its last facts until it takes no more than half of the width."""
        width = self.size.width
        while len(right) > max(width // 2, width - left.cell_length - 2):
            right = right.rpartition(" · ")[0]
        right = right and f"  {right}"
        left = left.truncate(width - len(right), ellipsis=True, pad=True)
        return left + Content.styled(right, "$muted")
