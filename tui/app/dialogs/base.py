"""What all dialogs share: fixed rows above and below a body that scrolls."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget
from textual.widgets import Static

from tui.app.dialogs.bodies import view_of
from tui.app.dialogs.rows import Rows
from tui.commands.menus import Preview
from tui.render.pane import Pane

if TYPE_CHECKING:
    from tui.app.chat import ChatApp

_FRAME = 3  # columns of border and padding
_PADDED = 14  # rows; with less room than this, blank rows are left out


class Dialog(Widget, can_focus_children=False):
    DEFAULT_CSS = """
    Dialog { height: auto; background: $surface; border-left: outer $accent; }
    Dialog.-asks { border-left: outer $warning; }
    Dialog > Static { height: auto; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Dialog > StripView { max-height: 100vh; }
    Dialog > .-well { margin: 0 1; }
    """
    unprompted = False  # it may open while the user is typing, so it waits for a pause
    answers_session = False  # it stands for one of the session's prompts
    scroll_hint = "PgDn shows more"

    def __init__(self, chat: "ChatApp", body: Preview | None = None) -> None:
        super().__init__()
        self.chat = chat
        self.armed = False
        self.body: Pane | None = None if body is None else view_of(body, chat.palette)
        self.overflows = False
        self.columns = self.room = 0
        self._above, self._below = Static(), Static()

    def compose(self) -> ComposeResult:
        yield from (part for part in (self._above, self.body, self._below) if part is not None)

    def above(self) -> Rows:
        return []

    def below(self) -> Rows:
        return []

    def hints(self) -> Sequence[str]:
        """What the keys do, most useful first."""
        raise NotImplementedError

    def press(self, event: events.Key) -> bool:
        """Whether the key meant something here."""
        raise NotImplementedError

    def paste(self, text: str) -> bool:
        return False

    def choose(self, index: int) -> None:
        """Act on a row of choices."""

    def body_height(self, needed: int, free: int) -> int:
        return max(min(needed, free), 1)

    @property
    def locked(self) -> bool:
        return self.answers_session and self.chat.session.role == "observer"

    @property
    def gap(self) -> Rows:
        return [Content()] if self.room >= _PADDED else []

    def close(self, value: str | None) -> None:
        self.chat.dialogs.answer(self, value)

    def take(self, event: events.Key | events.Paste) -> bool:
        if isinstance(event, events.Paste):
            taken = self.paste(event.text)
        elif self.body and self.overflows and event.key in ("pageup", "pagedown"):
            self.body.page(1 if event.key == "pagedown" else -1)
            return True
        else:
            taken = self.press(event)
        if taken:
            self.draw()
        return taken

    def fit(self, width: int, room: int) -> None:
        self.columns, self.room = max(width - _FRAME, 10), room
        self.draw()

    def draw(self) -> None:
        if not self.display:  # it has closed
            return
        above, below = [*self.gap, *self.above()], [*self.below(), *self.gap]
        if self.body:
            free = self.room - len(above) - len(below) - 1 - len(self.gap)
            width = self.columns + (0 if self.body.has_class("-well") else 2)
            needed = self.body.get_content_height(Size(), Size(width, self.room + 1), width)
            height = self.body.styles.height = self.body_height(needed, free)
            self.body.display, self.overflows = height > 0, needed > height > 0
        self._above.update(Content("\n").join(above))
        self._below.update(Content("\n").join([*below, self._hint_row(), *self.gap]))

    def replace_body(self, body: Preview) -> None:
        if self.display and self.body:
            self.body.display = False
            self.body.remove()
            self.body = view_of(body, self.chat.palette)
            self.mount(self.body, before=self._below)
            self.draw()

    def on_click(self, event: events.Click) -> None:
        if self.armed and (place := event.style.meta.get("choice")) is not None:
            self.choose(self.scrolled_past + place)
            self.draw()

    @property
    def scrolled_past(self) -> int:
        """The choices above the first one that is shown."""
        return 0

    def _hint_row(self) -> Content:
        if self.locked:
            return Content.styled("/takeover to answer here", "italic $muted")
        if not self.armed:
            return Content.styled("Pause typing to answer", "italic $muted")
        hints = [*([self.scroll_hint] if self.overflows else []), *self.hints()]
        while len(hints) > 1 and len(" · ".join(hints)) > self.columns:
            hints.pop()
        return Content.styled(" · ".join(hints), "$muted")
