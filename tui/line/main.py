"""Runs line mode."""

import asyncio
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from engine.config.schema import Config
from engine.faults import explain
from engine.protocol.commands import Cancel, SetDraft
from engine.protocol.events import Ended
from engine.protocol.queries import ViewQuery
from engine.protocol.views import View
from tui.commands import models, sessions, wording
from tui.commands.client import SessionClient
from tui.line.console import emit
from tui.line.events import Announcer
from tui.line.frontend import LineFrontend
from tui.line.keyboard import Keyboard
from tui.line.outbox import Outbox
from tui.line.pipe import STDIN, PipeConsole
from tui.line.tasks import Tasks
from tui.line.terminal import TerminalConsole
from tui.plaintext import printable

if TYPE_CHECKING:
    from engine.host.chat import ChatLink

_END_LIMIT = 12  # seconds; longer than saving and the session's end hooks may take
_HUNG_UP = 128 + signal.SIGHUP


def run_line(
    link: "ChatLink",
    config: Config,
    *,
    prompt: str | None = None,
    pick_session: bool = False,
    fork: bool = False,
) -> int:
    async def run() -> int:
        return await LineChat(link, config).run(prompt, pick_session, fork)

    return asyncio.run(run())


class LineChat:
    def __init__(self, link: "ChatLink", config: Config) -> None:
        self._link = link
        self._leaving = asyncio.Event()
        self._status = 0
        self._failure = ""
        self._console = TerminalConsole() if os.isatty(STDIN) else PipeConsole()
        self._ui = LineFrontend(SessionClient(link), self._console, config, self._leaving.set)
        self._tasks = Tasks(lambda text: self._ui.say(text, "error"))
        self._announcer = Announcer(self._ui, self._tasks)
        self._outbox = Outbox(self._ui, self._tasks)

    async def run(self, prompt: str | None, pick_session: bool, fork: bool) -> int:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._signalled, number)
        self._tasks.spawn(self._begin(prompt, pick_session, fork))
        session, reading = asyncio.create_task(self._serve()), asyncio.create_task(self._read())
        for task in (session, reading):
            task.add_done_callback(self._stopped)
        await self._leaving.wait()
        await self._tasks.cancel()
        if self._announcer.attached.is_set():  # or the stored draft has not been read yet
            self._link.send(SetDraft(self._console.draft))
        if not session.done():
            (self._link.hang_up if self._status == _HUNG_UP else self._link.quit)()
        await asyncio.wait([session], timeout=_END_LIMIT)
        if self._link.moving:
            await asyncio.wait([session])
        reading.cancel()
        await asyncio.wait([reading])
        return self._farewell()

    async def _begin(self, prompt: str | None, pick_session: bool, fork: bool) -> None:
        await self._announcer.attached.wait()
        gc.freeze()
        gc.enable()
        try:
            if pick_session:
                await sessions.resume(self._ui, "", fork=fork)
        except Exception:
            if prompt:
                self._ui.give_back(prompt)
            raise
        if prompt and prompt.startswith("/"):
            self._outbox.submit(prompt)
        elif prompt:
            self._outbox.send_message(prompt)
        elif self._ui.session.role == "owner":
            await models.first_run(self._ui)

    async def _serve(self) -> None:
        await asyncio.gather(self._link.run(), self._listen())

    async def _listen(self) -> None:
        async for envelope in self._ui.session.events():
            if envelope.event == Ended("error"):
                self._failure = "The session ended after an error."
            try:
                self._announcer.show(envelope.event)
                self._tasks.changed.set()
            except Exception as error:
                self._ui.say(explain(error), "error")

    async def _read(self) -> None:
        if isinstance(self._console, TerminalConsole):
            keyboard = Keyboard(self._ui, self._console, self._outbox, self._tasks)
            keyboard.bind()
            self._announcer.on_catalog = keyboard.bind_plugins
            await self._console.run()
            return self._signalled(signal.SIGHUP)
        while True:
            await self._settled()
            if self._leaving.is_set() or (line := await self._console.next_line()) is None:
                return
            if line.strip():
                self._outbox.submit(line.strip())

    async def _settled(self) -> None:
        """Wait until all that was sent has run its course."""
        session = self._ui.session

        def working() -> bool:
            return session.working or self._tasks.busy or self._ui.transcript.shell_running

        while True:
            while working():
                self._tasks.changed.clear()
                await self._tasks.changed.wait()
            await session.query(ViewQuery(), View)  # answered after everything sent before it
            if not working():
                return

    def _signalled(self, number: int) -> None:
        # At a terminal, Ctrl+C is a signal only while an editor has the keys.
        if number == signal.SIGINT and isinstance(self._console, TerminalConsole):
            return self._link.send(Cancel())
        self._status = 128 + number
        self._leaving.set()

    def _stopped(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._failure = explain(error)
        self._leaving.set()

    def _farewell(self) -> int:
        last = self._ui.session.conversation
        words = self._link.parting_words or wording.farewell(last.session_id, last.messages)
        if self._failure:
            with suppress(OSError):
                print(f"tiller: {printable(self._failure)}", file=sys.stderr, flush=True)
        if words and words not in self._failure:
            emit(f"{printable(words)}\n")
        return 1 if self._failure else self._status
