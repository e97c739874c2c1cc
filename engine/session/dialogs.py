"""Prompts that leave nothing in the log."""

from collections.abc import Callable

from engine.log.files import new_id
from engine.log.store import now_ms
from engine.protocol.events import PromptRaised, PromptResolved
from engine.protocol.views import PromptRequest, Purpose
from engine.session.session import Dialog, Session


def is_yes(value: str | None) -> bool:
    return (value or "").strip().lower() in ("y", "yes", "always")


def open_dialog(
    session: Session,
    purpose: Purpose,
    title: str,
    prompt: str,
    then: Callable[[str | None], None],
) -> None:
    request = PromptRequest(
        id=new_id(),
        kind="secret" if purpose == "login" else "confirm",
        title=title,
        prompt=prompt,
        raised_at=now_ms(),
        purpose=purpose,
    )
    session.dialogs[request.id] = Dialog(request, then)
    session.emit(PromptRaised(request))


def close_dialog(session: Session, prompt_id: str, value: str | None) -> None:
    dialog = session.dialogs.pop(prompt_id)
    session.emit(PromptResolved(prompt_id))
    dialog.then(value)


def retract_prompts(session: Session) -> None:
    """Take logged prompts off the screen. They are raised again when their session is resumed."""
    for prompt_id in session.state.prompts:
        session.emit(PromptResolved(prompt_id))
