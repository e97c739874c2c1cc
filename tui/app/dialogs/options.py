"""A dialog that the session waits on, with a few options that each have a key."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from textual import events
from textual.content import Content

from tui.app.dialogs.base import Dialog
from tui.app.dialogs.rows import Cursor, Field, Rows
from tui.commands.menus import Preview

if TYPE_CHECKING:
    from tui.app.chat import ChatApp


class Option(NamedTuple):
    key: str
    label: Content
    act: Callable[[], None]


class OptionDialog(Dialog):
    unprompted = True

    def __init__(self, chat: "ChatApp", body: Preview) -> None:
        super().__init__(chat, body)
        self.add_class("-asks")
        self.cursor = Cursor()
        self.field: Field | None = None  # while the user writes an answer
        self._moved = False

    def options(self) -> Sequence[Option]:
        raise NotImplementedError

    def submit_text(self, text: str) -> None:
        raise NotImplementedError

    @property
    def lit(self) -> bool:
        """With a draft waiting, Enter is for the draft until the user moves the cursor."""
        return self.armed and not self.field and (self._moved or not self.chat.composer.text)

    def below(self) -> Rows:
        if self.field:
            return [*self.gap, self.field.row(self.columns)]
        choices = [(option.key, option.label) for option in self.options()]
        height = max(self.room - 4 - 4 * len(self.gap), 3)
        return [*self.gap, *self.cursor.wrapped(choices, self.columns, height, lit=self.lit)]

    def press(self, event: events.Key) -> bool:
        if self.field:
            return self._write(self.field, event)
        options = self.options()
        if event.key in ("up", "down"):
            if self.lit:
                self.cursor.move(event.key, len(options))
            self._moved = True
            return True
        if event.key == "enter" and self.lit:
            self.choose(self.cursor.index)
            return True
        for index, option in enumerate(options):
            if event.key.lower() in (option.key[:1], str(index + 1)):
                self.choose(index)
                return True
        return False

    def paste(self, text: str) -> bool:
        return self.field is not None and self.field.insert(text)

    def choose(self, index: int) -> None:
        self.cursor.index, self._moved = index, True
        self.options()[index].act()

    def _write(self, field: Field, event: events.Key) -> bool:
        if event.key == "enter":
            self.submit_text(field.text.strip())
        elif event.key in ("escape", "tab"):
            self.field = None
        else:
            return field.press(event) or event.key in ("up", "down")
        return True
