"""Runs the full-screen chat."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from engine.config.schema import Config
from tui.app.chat import ChatApp
from tui.options import Opening

if TYPE_CHECKING:
    from engine.host.chat import ChatLink


def run_chat(link: "ChatLink | Callable[[], ChatLink]", config: Config, opening: Opening) -> int:
    sys.setswitchinterval(0.001)  # A key waits this long, several times, for an importing thread.
    app = ChatApp(link, config, opening)
    app.run(mouse=config.ui.mouse)
    if app.refusal:
        if app.kept_text:
            print("What you typed is kept. Up brings it back in the next chat.", file=sys.stderr)
        raise app.refusal
    return app.return_code or app.controller.farewell()
