"""Which dialog answers which of the session's prompts."""

from typing import TYPE_CHECKING

from engine.protocol.views import PromptRequest
from tui.app.dialogs.base import Dialog
from tui.app.dialogs.permission import PermissionDialog
from tui.app.dialogs.plan import PlanDialog
from tui.app.dialogs.question import QuestionDialog
from tui.app.dialogs.secret import SecretDialog

if TYPE_CHECKING:
    from tui.app.chat import ChatApp


def dialog_for(chat: "ChatApp", request: PromptRequest) -> Dialog:
    if request.kind == "secret":
        return SecretDialog(chat, request)
    if request.kind == "confirm":
        return PermissionDialog(chat, request)
    if request.plan is not None:
        return PlanDialog(chat, request.plan)
    return QuestionDialog(chat, request)
