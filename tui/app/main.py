"""Runs the full-screen chat."""

import sys
from contextlib import suppress

from engine.config.schema import Config
from engine.protocol.link import Link
from tui.app.chat import ChatApp
from tui.app.opening import Opening
from tui.plaintext import printable


def run_chat(
    link: Link,
    config: Config,
    *,
    prompt: str | None = None,
    pick_session: bool = False,
    fork: bool = False,
) -> int:
    app = ChatApp(link, config, Opening(prompt, pick_session, fork))
    app.run(mouse=config.ui.mouse)
    conversation = app.session.conversation
    with suppress(OSError):  # the terminal may be what went away
        if app.connection.failure:
            print(f"tiller: {printable(app.connection.failure)}", file=sys.stderr, flush=True)
        if conversation.messages:
            print(f"To continue: tiller --resume {printable(conversation.session_id)}", flush=True)
    return 1 if app.connection.failure else app.return_code or 0
