"""Which dialog answers which of the session's prompts."""

from engine.protocol.views import PromptRequest
from tui.app.dialogs.base import Dialog, DialogContext
from tui.app.dialogs.permission import PermissionDialog
from tui.app.dialogs.plan import PlanDialog
from tui.app.dialogs.question import QuestionDialog
from tui.app.dialogs.secret import SecretDialog
from tui.commands.client import SessionClient


def dialog_for(around: DialogContext, request: PromptRequest, session: SessionClient) -> Dialog:
    if request.kind == "secret":
        return SecretDialog(around, request, mid_turn=session.busy)
    if request.kind == "confirm":
        return PermissionDialog(around, request, lambda: session.role == "owner")
    if request.plan is not None:
        return PlanDialog(around, request.plan, request.modes)
    return QuestionDialog(around, request)
