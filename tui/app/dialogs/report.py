"""A report that is too long for the transcript, where only its end would show."""

from collections.abc import Callable

from msgspec.structs import replace
from textual import events

from engine.protocol.views import Report
from tui.app.dialogs import rows
from tui.app.dialogs.base import DialogContext
from tui.app.dialogs.viewers import Viewer
from tui.render.report import ReportBlock
from tui.render.views import StripView


class ReportViewer(Viewer):
    def __init__(
        self, around: DialogContext, report: Report, on_typing: Callable[[], None] | None = None
    ) -> None:
        """`on_typing` is for one that a character opened, which may have begun a message."""
        super().__init__(around)
        theme = around.theme()
        on_surface = replace(
            theme, colours=replace(theme.colours, background=theme.colours.surface)
        )
        self.body = StripView(ReportBlock(report), on_surface)
        self._title, self._on_typing = report.title, on_typing

    def above(self) -> rows.Rows:
        return [rows.title(self._title), *self.gap] if self._title else []

    def press(self, event: events.Key) -> bool:
        if self._on_typing and event.is_printable:
            self.close(None)
            self._on_typing()
            return False
        return super().press(event)
