"""Finds text across the whole session."""

from typing import TYPE_CHECKING

from textual import events
from textual.content import Content

from tui.app.dialogs import rows
from tui.app.dialogs.base import Dialog

if TYPE_CHECKING:
    from tui.app.chat import ChatApp


class FindBar(Dialog):
    def __init__(self, chat: "ChatApp") -> None:
        super().__init__(chat)
        self._field = rows.Field("Find in this session")
        self._tally = ""

    @property
    def gap(self) -> rows.Rows:
        return []

    def on_mount(self) -> None:
        self.chat.spawn(self._load_history())

    def above(self) -> rows.Rows:
        width = self.columns - len(self._tally) - 1
        field = self._field.row(width).truncate(width + 1, pad=True)
        return [field + Content.styled(self._tally, "$muted")]

    def hints(self) -> list[str]:
        return ["↑ or Enter earlier", "↓ later", "Esc closes"]

    def press(self, event: events.Key) -> bool:
        before = self._field.text
        if event.key in ("enter", "up", "down") or self.chat.keymap.action(event.key) == "find":
            self._find(backwards=event.key != "down")
        elif not self._field.press(event):
            return False
        elif self._field.text != before:
            self._find()
        return True

    def paste(self, text: str) -> bool:
        self._field.insert(text)
        self._find()
        return True

    async def _load_history(self) -> None:
        if self.chat.transcript.earlier:
            await self.chat.scrollback.load_all()
            if self.display:
                self.chat.transcript.clear_find()
                self._find()
                self.draw()

    def _find(self, *, backwards: bool = True) -> None:
        if not self._field.text:
            self._tally = ""
            return self.chat.transcript.clear_find()
        index, count = self.chat.transcript.find(self._field.text, backwards=backwards)
        self._tally = f"{index} of {count}" if count else "no match"
