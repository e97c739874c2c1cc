"""Asks for a key or token, and never shows it."""

from typing import TYPE_CHECKING

from textual import events

from engine.protocol.views import PromptRequest
from tui.app.dialogs import rows
from tui.app.dialogs.base import Dialog

if TYPE_CHECKING:
    from tui.app.chat import ChatApp


class SecretDialog(Dialog):
    def __init__(self, chat: "ChatApp", request: PromptRequest) -> None:
        super().__init__(chat)
        # With no draft to protect it takes keys at once, so a quick paste never lands in the open.
        self.unprompted = bool(chat.composer.text) and chat.session.busy
        self._request = request
        self._field = rows.Field("Paste it here", masked=True)

    def above(self) -> rows.Rows:
        intro = rows.paragraph(self._request.prompt, self.columns)[: self.room - 3]
        return [rows.title(self._request.title), *intro, *self.gap, self._field.row(self.columns)]

    def hints(self) -> list[str]:
        return ["Enter saves", "Esc cancels"]

    def press(self, event: events.Key) -> bool:
        if event.key != "enter":
            return self._field.press(event)
        if secret := self._field.text.strip():
            self.close(secret)
        return True

    def paste(self, text: str) -> bool:
        return self._field.insert(text.strip())
