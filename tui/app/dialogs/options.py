"""A dialog that the session waits on, with a few options that each have a key."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual import events
from textual.content import Content

from tui.app.dialogs.base import Dialog, DialogContext
from tui.app.dialogs.rows import Cursor, Rows, entry
from tui.commands.menus import Preview
from tui.composer.buffer import Buffer


class Option(NamedTuple):
    key: str
    label: Content
    act: Callable[[], object]


class OptionDialog(Dialog):
    unprompted = True
    asks_for = ""  # if set, Tab puts a line to type in where the options were

    def __init__(self, around: DialogContext, body: Preview) -> None:
        super().__init__(around, body)
        self.add_class("-asks")
        self.cursor = Cursor()
        self._moved = False

    def options(self) -> Sequence[Option]:
        raise NotImplementedError

    def submit_text(self, text: str) -> None:
        raise NotImplementedError

    @property
    def lit(self) -> bool:
        """With a draft waiting, Enter is for the draft until the user moves the cursor."""
        return self.armed and not self.buffer and (self._moved or not self.around.has_draft())

    def below(self) -> Rows:
        if self.buffer:
            return [*self.gap, entry(self.buffer, self.asks_for, self.columns)]
        choices = [(option.key, option.label) for option in self.options()]
        height = max(self.room - 4 - 4 * len(self.gap), 3)
        return [*self.gap, *self.cursor.wrapped(choices, self.columns, height, lit=self.lit)]

    def press(self, event: events.Key) -> bool:
        if self.buffer:
            return self._write(self.buffer, event)
        if event.key == "tab" and self.asks_for:
            self.buffer = Buffer()
            return True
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

    def choose(self, index: int) -> None:
        self.cursor.index, self._moved = index, True
        self.options()[index].act()

    def _write(self, buffer: Buffer, event: events.Key) -> bool:
        if event.key == "enter":
            self.submit_text(buffer.text.strip())
        elif event.key in ("escape", "tab"):
            self.buffer = None
        else:
            return self.edit(event) or event.key in ("up", "down")
        return True
