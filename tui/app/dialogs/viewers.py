"""Dialogs that only show something."""

from itertools import cycle

from textual import events
from textual.content import Content

from engine.protocol.views import ContextReport
from tui.app.dialogs import rows
from tui.app.dialogs.base import Dialog, DialogContext
from tui.commands import wording
from tui.commands.menus import Preview
from tui.plaintext import tool_title

# Each part has a texture as well as a colour.
_INKS = (
    ("█", "$secondary"),
    ("▓", "$warning"),
    ("▄", "$error"),
    ("▒", "$accent"),
    ("░", "$success"),
)


class Viewer(Dialog):
    def hints(self) -> list[str]:
        return ["Esc closes"]

    def press(self, event: events.Key) -> bool:
        if self.body and event.key in ("up", "down"):
            self.body.scroll_rows(1 if event.key == "down" else -1)
            return True
        if event.key == "enter" or event.is_printable:
            self.close(None)
        return event.key in ("enter", "q")  # any other letter begins the next prompt


class DiffViewer(Viewer):
    def __init__(self, around: DialogContext, diff: str) -> None:
        super().__init__(around, Preview(diff, "diff"))

    def above(self) -> rows.Rows:
        return [rows.title("Changes"), *self.gap]


class ContextViewer(Viewer):
    def __init__(self, around: DialogContext, report: ContextReport) -> None:
        super().__init__(around)
        self._report = report

    def above(self) -> rows.Rows:
        parts = self._report.parts
        used = sum(parts.values())
        whole = max(self._report.window, used, 1)
        bar, legend = Content(), []
        for (name, count), (ink, colour) in zip(parts.items(), cycle(_INKS)):
            cells = max(round(count / whole * self.columns), 1) if count else 0
            bar += Content.styled(ink * cells, colour)
            legend.append(_legend(ink, colour, tool_title(name), count, whole))
        bar += Content.styled("·" * self.columns, "$muted")
        window = f"{'an assumed ' * self._report.window_guessed}{wording.tokens(whole)}"
        return [
            rows.title("Context", f"{wording.tokens(used)} of {window} tokens"),
            *self.gap,
            bar.truncate(self.columns),
            *self.gap,
            *legend,
            _legend("·", "$muted", "Free", whole - used, whole),
        ]


def _legend(ink: str, colour: str, name: str, count: int, whole: int) -> Content:
    figures = f" {name:<14}{wording.tokens(count):>6}"
    return Content.assemble((ink, colour), figures, (f"{count / whole:>8.1%}", "$muted"))
