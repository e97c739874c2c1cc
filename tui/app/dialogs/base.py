"""What all dialogs share: fixed rows above and below a body that scrolls."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget
from textual.widgets import Static

from themes.schema import Theme
from tui.app.dialogs import origin
from tui.app.dialogs.bodies import view_of
from tui.app.dialogs.rows import Rows
from tui.chat.tasks import Spawn
from tui.commands.frontend import GO_THERE, Origin
from tui.commands.menus import Preview
from tui.composer import inks
from tui.composer.buffer import Buffer
from tui.composer.readline import edit
from tui.keymap import Keymap
from tui.plaintext import printable
from tui.render.pane import Pane
from tui.render.views import StripView

_FRAME = 3  # columns of border and padding
_PADDED = 14  # rows; with less room than this, blank rows are left out
_SCROLLS: dict[str, Callable[[Pane], None]] = {
    "page_up": lambda body: body.page(-1),
    "page_down": lambda body: body.page(1),
    "scroll_up": lambda body: body.scroll_rows(-1),
    "scroll_down": lambda body: body.scroll_rows(1),
    "to_top": lambda body: body.to_top(),
    "to_bottom": lambda body: body.to_bottom(),
}


class DialogContext(NamedTuple):
    """All that a dialog knows of the app."""

    keymap: Keymap
    theme: Callable[[], Theme]
    has_draft: Callable[[], bool]
    spawn: Spawn


class Dialog(Widget, can_focus_children=False):
    DEFAULT_CSS = """
    Dialog { height: auto; background: $surface; border-left: outer $accent; }
    Dialog.-asks { border-left: outer $warning; }
    Dialog.-fills { height: 1fr; }
    Dialog > Static { height: auto; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Dialog > StripView { max-height: 100vh; }
    Dialog > .-well { margin: 0 1; }
    """
    unprompted = False  # it may open while the user is typing, so it waits for a pause
    answers_session = False  # it stands for one of the session's prompts
    locked = False  # it is only shown, since this terminal may not answer
    # What it takes the place of. One that asks also covers the transcript if it needs the room.
    takes: Literal["nothing", "transcript", "screen"] = "nothing"
    origin: Origin | None = None  # of a prompt that is another session's
    scroll_hint = "PgDn shows more"

    def __init__(self, around: DialogContext, body: Preview | None = None) -> None:
        super().__init__()
        self.around = around
        self.close: Callable[[str | None], None]  # with the answer; the queue sets it
        self.buffer: Buffer | None = None  # while there is a line to type in
        self.armed = False
        self.body: Pane | None = None if body is None else view_of(body, around.theme())
        self.overflows = self.cramped = self._scrolled = False
        self.columns = self.room = self._spare_rows = 0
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

    def edit(self, event: events.Key | events.Paste, *, several_lines: bool = False) -> bool:
        """Apply the prompt's editing to the line, if there is one. Nothing in it is folded."""
        if not (buffer := self.buffer):
            return False
        before = buffer.text
        if isinstance(event, events.Paste):
            text = ("\n" if several_lines else " ").join(event.text.splitlines())
            buffer.replace(buffer.caret, buffer.caret, printable(text))
        else:
            action = self.around.keymap.action(event.key)
            typed = event.character if event.is_printable else None
            if (action == "newline" and not several_lines) or not edit(
                buffer, event.key, action, typed
            ):
                return False
        if buffer.has_folds:
            buffer.unfold_all()
        if buffer.text != before:
            self.edited()
        return True

    def edited(self) -> None:
        """The line has changed."""

    def choose(self, index: int) -> None:
        """Act on a row of choices."""

    def body_height(self, needed: int, free: int) -> int:
        return max(free if self.takes == "transcript" else min(needed, free), 1)

    @property
    def gap(self) -> Rows:
        return [Content()] if self.room >= _PADDED and not self.cramped else []

    def take(self, event: events.Key | events.Paste) -> bool:
        if isinstance(event, events.Paste):
            taken = self.edit(event)
        elif self._scroll(event.key):
            return True
        elif self.origin and self.around.keymap.action(event.key) == "details":
            self.close(GO_THERE)
            return True
        else:
            taken = self.press(event)
        if taken:
            self.draw()
        return taken

    def _scroll(self, key: str) -> bool:
        action = self.around.keymap.action(key) or ""
        if not (self.body and self.overflows and action in _SCROLLS):
            return False
        self._scrolled = True
        _SCROLLS[action](self.body)
        return True

    @property
    def fills(self) -> bool:
        return self.takes != "nothing" or (self.cramped and self._spare_rows < 1)

    def fit(self, width: int, room: int, *, cramped: bool = False) -> None:
        """A `cramped` one may use all the room that there is, and has no blank rows."""
        self.columns, self.room, self.cramped = max(width - _FRAME, 10), max(room, 1), cramped
        self.draw()
        self.set_class(self.fills, "-fills")

    def draw(self) -> None:
        if not self.display:  # it has closed
            return
        whose = origin.heading(self.origin, self.columns, self.room) if self.origin else []
        above, below = [*self.gap, *whose, *self.above()], [*self.below(), *self.gap]
        if self.body:
            free = self.room - len(above) - len(below) - 1 - len(self.gap)
            width = self.columns + (0 if self.body.has_class("-well") else 2)
            needed = self.body.get_content_height(Size(), Size(width, self.room + 1), width)
            height = self.body.styles.height = self.body_height(needed, free)
            self.body.display, self.overflows = height > 0, needed > height > 0
            self._spare_rows = free - height
            if self.cramped and not self._scrolled and isinstance(self.body, StripView):
                self.body.reveal_first_change(width, height)
        self._above.update(Content("\n").join(above))
        self._below.update(Content("\n").join([*below, self._hint_row(), *self.gap]))

    def replace_body(self, body: Preview) -> None:
        if self.display and self.body:
            self.body.display = False
            self.body.remove()
            self.body = view_of(body, self.around.theme())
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
        usual = self.hints()
        if self.origin:
            usual = origin.hints(usual, self.around.keymap, typing=bool(self.buffer))
        hints = [*([self.scroll_hint] if self.overflows else []), *usual]
        return Content.styled(inks.hints(self.columns, *hints), "$muted")
