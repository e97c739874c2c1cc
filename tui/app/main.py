"""Runs the full-screen chat."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from engine.config.schema import Config
from engine.protocol.views import SessionRow
from tui.app.chat import ChatApp
from tui.options import Opening

if TYPE_CHECKING:
    from engine.host.chat import ChatLink


def run_chat(link: "ChatLink | Callable[[], ChatLink]", config: Config, opening: Opening) -> int:
    sys.setswitchinterval(0.001)  # A key waits this long, several times, for an importing thread.
    if opening.pick_session:
        opening = opening._replace(sessions=_sessions_to_pick())
    app = ChatApp(link, config, opening)
    app.run(mouse=config.ui.mouse)
    if app.refusal:
        if app.kept_text:
            print("What you typed is kept. Up brings it back in the next chat.", file=sys.stderr)
        raise app.refusal
    return app.return_code or app.controller.farewell()


def _sessions_to_pick() -> list[SessionRow]:
    """Read before any thread starts: later, each file would wait its turn among their imports."""
    from engine.log.listing import list_sessions

    return list_sessions(roughly=True)
