"""The terminal's title, and notifications for a user who is looking elsewhere."""

from pathlib import PurePath
from typing import TYPE_CHECKING

from engine.protocol.views import Conversation
from tui.terminal.driver import driver_of

if TYPE_CHECKING:
    from tui.app.chat import ChatApp

_STATES = {"idle": "", "waiting": "? Needs you · ", "compacting": "● Compacting · "}


class Attention:
    def __init__(self, app: "ChatApp", *, notifications: bool) -> None:
        self.focused = True
        self._app = app
        self._notifications = notifications
        self._failed = False

    def show(self, conversation: Conversation) -> None:
        if driver := driver_of(self._app):
            state = _STATES.get(conversation.activity, "● Working · ")
            subject = conversation.title or PurePath(conversation.cwd).name
            driver.set_title(f"{state}{subject} · Tiller")

    def turn_failed(self) -> None:
        self._failed = True

    def turn_ended(self) -> None:
        outcome = "Failed" if self._failed else "Finished"
        self._failed = False
        self.notify(f"{outcome}: {self._app.session.conversation.title}")

    def notify(self, text: str) -> None:
        if self._notifications and not self.focused and (driver := driver_of(self._app)):
            driver.notify(text)
