"""The terminal's title, and notifications for a user who is looking elsewhere."""

from pathlib import PurePath
from typing import Any

from textual.app import App

from engine.protocol.views import Conversation
from tui.terminal.driver import driver_of

_STATES = {"idle": "", "waiting": "? Needs you · ", "compacting": "● Compacting · "}


class Attention:
    def __init__(self, app: App[Any], *, notifications: bool) -> None:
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

    def turn_ended(self, title: str) -> None:
        outcome = "Failed" if self._failed else "Finished"
        self._failed = False
        self.notify(f"{outcome}: {title}")

    def notify(self, text: str) -> None:
        if self._notifications and not self.focused and (driver := driver_of(self._app)):
            driver.notify(text)
