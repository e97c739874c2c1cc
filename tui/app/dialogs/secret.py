"""Asks for a key or token, and never shows it."""

from textual import events

from engine.protocol.views import PromptRequest
from tui.app.dialogs import rows
from tui.app.dialogs.base import Dialog, DialogContext
from tui.composer.buffer import Buffer


class SecretDialog(Dialog):
    def __init__(self, around: DialogContext, request: PromptRequest, *, mid_turn: bool) -> None:
        super().__init__(around)
        # With no draft to protect it takes keys at once, so a quick paste never lands in the open.
        self.unprompted = mid_turn and around.has_draft()
        self._request = request
        self.buffer = self._secret = Buffer()

    def above(self) -> rows.Rows:
        intro = rows.paragraph(self._request.prompt, self.columns)[: self.room - 3]
        entry = rows.entry(self._secret, "Paste it here", self.columns, masked=True)
        return [rows.title(self._request.title), *intro, *self.gap, entry]

    def hints(self) -> list[str]:
        return ["Enter saves", "Esc cancels"]

    def press(self, event: events.Key) -> bool:
        if event.key != "enter":
            return self.edit(event)
        if secret := self._secret.text.strip():
            self.close(secret)
        return True
