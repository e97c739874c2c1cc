"""Runs the full-screen chat. Each part is imported when its turn comes, and Textual last."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from tui.options import Opening
from tui.terminal.early import EarlyPrompt

if TYPE_CHECKING:
    from engine.host.chat import ChatLink
    from engine.protocol.views import TranscriptPage

Preview = Callable[[], "TranscriptPage | None"]


def run_chat(connect: Callable[[], "ChatLink"], opening: Opening, preview: Preview | None) -> int:
    sys.setswitchinterval(0.001)  # A key waits this long, several times, for an importing thread.
    os.environ.setdefault("TEXTUAL_FPS", "240")  # Every repaint waits for this timer.
    early = EarlyPrompt(echoes=not opening.pick_session)
    try:
        with early:
            from tui.app.first_frame import first_frame

            drawn = first_frame(early, preview() if preview else None)
            if opening.pick_session:
                from engine.log.listing import list_sessions

                # Before any thread starts: later, each file would wait its turn among imports.
                opening = opening._replace(sessions=list_sessions(roughly=True))
            link = connect()

            from tui.app.starting import run_app

            app = run_app(link, opening, early, drawn)
    finally:
        if early.unclaimed:
            _shelve(early.unclaimed)
    return app.return_code or app.controller.farewell()


def _shelve(keys: str) -> None:
    """There will be no prompt for them."""
    from engine.prompt.history import History
    from engine.prompt.marks import as_text
    from engine.text import without_escapes

    text = ""
    for number, run in enumerate(keys.replace("\r\n", "\n").replace("\r", "\n").split("\x7f")):
        text = (text[:-1] if number else "") + without_escapes(run)
    if text := text.strip():
        History().add(as_text(text))
        with suppress(OSError):  # The terminal may be what went away.
            print("What you typed is kept. Up brings it back in the next chat.", file=sys.stderr)
