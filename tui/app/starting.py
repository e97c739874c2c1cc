"""Sets the session going, and with it a first message, while the app is imported."""

import asyncio
import re
import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from engine.host.chat import ChatLink
from engine.prompt import mentions
from engine.prompt.history import History
from engine.protocol.commands import Submit
from tui.app.first_frame import Drawn
from tui.options import Opening
from tui.terminal.early import EarlyPrompt

if TYPE_CHECKING:
    from tui.app.chat import ChatApp

_GLANCE, _LONGEST_HEAD_START = 0.01, 0.25  # seconds
_ONLY_WORDS = re.compile(r"\w[^@\\]*")  # The prompt would do nothing with them but send them.


def run_app(link: ChatLink, opening: Opening, early: EarlyPrompt, drawn: Drawn) -> "ChatApp":
    async def run() -> "ChatApp":
        early.defer_signals()
        link.begin()
        rest = _send_first(link, opening, early)
        if rest.prompt != opening.prompt or early.line_taken:
            await _engine_rests()
        await asyncio.to_thread(import_module, "tui.app.chat")

        from tui.app.chat import ChatApp

        app = ChatApp(link, link.config, rest, (early, drawn.frames))
        app.ui.transcript.rendered, drawn.tail = drawn.tail, None  # It would outlive its blocks.
        await app.run_async(mouse=link.config.ui.mouse)
        return app

    return asyncio.run(run())


async def _engine_rests() -> None:
    """Its request is out then. Beside the app's imports, that would take twice as long."""
    deadline = time.monotonic() + _LONGEST_HEAD_START
    while time.monotonic() < deadline:
        used = time.process_time()
        await asyncio.sleep(_GLANCE)
        if time.process_time() - used < _GLANCE / 4:
            return


def _send_first(link: ChatLink, opening: Opening, early: EarlyPrompt) -> Opening:
    """Sends what needs no word from the screen. The result is what is left to do."""
    status, prompt, loop = link.first_status, opening.prompt, asyncio.get_running_loop()
    if not (status and status.model) or opening.pick_session:
        return opening

    def take(line: str) -> bool:
        if taken := bool(_ONLY_WORDS.fullmatch(line)):
            loop.call_soon_threadsafe(send, line.strip())
        return taken

    def send(line: str) -> None:
        link.send(Submit(line))
        (history := History()).session_id = status.session
        history.add(line)

    if not prompt:
        if opening.fresh and not link.config.keys:  # There is no draft, and Enter sends.
            early.offer_line(take)
    elif not (prompt.startswith("/") or mentions.remark_on_misses(prompt, Path(status.cwd))):
        link.send(Submit(prompt, mentions.attachments(prompt, Path(status.cwd))))
        return opening._replace(prompt=None)
    return opening
