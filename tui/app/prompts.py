"""The session's prompts, each shown as a dialog until someone resolves it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from engine.protocol.views import PromptRequest

if TYPE_CHECKING:
    from tui.app.chat import ChatApp
    from tui.app.dialogs.base import Dialog


class Prompts:
    def __init__(self, app: "ChatApp") -> None:
        self._app = app
        self._open: dict[str, Dialog] = {}

    def raise_(self, request: PromptRequest) -> None:
        from tui.app.dialogs.requests import dialog_for

        if request.id not in self._open:
            dialog = self._open[request.id] = dialog_for(self._app, request)
            dialog.answers_session = True
            self._app.dialogs.add(dialog, lambda value: self._answer(request, value))
            self._app.attention.notify(f"Needs you: {request.title}")

    def resolve(self, prompt_id: str) -> None:
        if dialog := self._open.pop(prompt_id, None):
            self._app.dialogs.withdraw(dialog)

    def replace(self, requests: Sequence[PromptRequest]) -> None:
        for prompt_id in self._open.keys() - {request.id for request in requests}:
            self.resolve(prompt_id)
        for request in requests:
            self.raise_(request)

    def _answer(self, request: PromptRequest, value: str | None) -> None:
        del self._open[request.id]
        self._app.session.answer(request, value)
