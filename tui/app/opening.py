"""What happens once, after the first frame."""

import asyncio
import gc
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from engine.protocol.views import SessionRow, TranscriptPage
from engine.version import __version__
from tui.commands import wording

if TYPE_CHECKING:
    from tui.app.chat import ChatApp

_WARM_AFTER = 0.3  # seconds in which the set-up, the connection and a first request come first
_DEFERRED = ("tui.commands.dispatch", "tui.app.dialogs.requests", "tui.app.dialogs.picker")


class Opening(NamedTuple):
    prompt: str | None = None
    pick_session: bool = False
    fork: bool = False
    tail: TranscriptPage | None = None  # shown until the session is open
    sessions: Sequence[SessionRow] = ()  # for the picker, until it has the exact list


async def begin(app: "ChatApp", opening: Opening) -> None:
    """Do what the command line asked for, and see that there is a model."""
    try:
        if opening.pick_session:
            app.call_after_refresh(app.keys.release)  # The picker is open by then.
            from tui.commands.sessions import resume

            await resume(app.frontend, "", fork=opening.fork, listed=opening.sessions)
    finally:
        if opening.prompt and opening.prompt.startswith("/"):
            app.composer.submit(opening.prompt)
        elif opening.prompt:
            app.outbox.send_message(opening.prompt)
        elif not app.session.conversation.view.model and app.session.role == "owner":
            app.outbox.choose_model()


async def warm() -> None:
    """Import what the first frame did without. Collections would stall typing meanwhile."""
    try:
        await asyncio.sleep(_WARM_AFTER)
        await asyncio.to_thread(_import_deferred)
    finally:
        if not gc.isenabled():
            gc.freeze()
            gc.enable()


def _import_deferred() -> None:
    from tui.render.warm import warm_up

    warm_up()
    for module in _DEFERRED:
        import_module(module)


def welcome(app: "ChatApp") -> list[str]:
    label = app.keymap.label
    return [
        f"Tiller {__version__}",
        wording.folder(app.session.conversation.cwd),
        "",
        f"{label('send')} steers a reply, {label('cancel')} stops",
        "/ commands   @ files   ! shell",
    ]
