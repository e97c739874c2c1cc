"""Runs the full-screen chat."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from engine.config.schema import Config
from engine.protocol.views import SessionRow, TranscriptPage
from tui.app.chat import ChatApp
from tui.app.opening import Opening
from tui.commands import wording
from tui.plaintext import printable

if TYPE_CHECKING:
    from engine.host.chat import ChatLink


def run_chat(
    link: "ChatLink | Callable[[], ChatLink]",
    config: Config,
    *,
    prompt: str | None = None,
    pick_session: bool = False,
    fork: bool = False,
    tail: TranscriptPage | None = None,
) -> int:
    sys.setswitchinterval(0.001)  # A key waits this long, several times, for an importing thread.
    sessions = _sessions_to_pick() if pick_session else []
    app = ChatApp(link, config, Opening(prompt, pick_session, fork, tail, sessions))
    app.run(mouse=config.ui.mouse)
    if app.connection.refusal:
        if app.connection.kept_text:
            print("What you typed is kept. Up brings it back in the next chat.", file=sys.stderr)
        raise app.connection.refusal
    if not app.session.linked:
        return app.return_code or 0
    last = app.session.conversation
    words = app.session.link.parting_words or wording.farewell(last.session_id, last.messages)
    with suppress(OSError):  # the terminal may be what went away
        if app.connection.failure:
            print(f"tiller: {printable(app.connection.failure)}", file=sys.stderr, flush=True)
        if words and words not in app.connection.failure:
            print(printable(words), flush=True)
    return 1 if app.connection.failure else app.return_code or 0


def _sessions_to_pick() -> list[SessionRow]:
    """Read before any thread starts: later, each file would wait its turn among their imports."""
    from engine.log.listing import list_sessions

    return list_sessions(roughly=True)
