"""Runs line mode."""

import asyncio
import os
import signal
from typing import TYPE_CHECKING

from engine.protocol.commands import Cancel
from engine.protocol.queries import ViewQuery
from engine.protocol.views import View
from tui.chat.controller import Controller
from tui.chat.tasks import Tasks
from tui.commands.client import SessionClient
from tui.line.console import OUTPUT
from tui.line.events import Announcer
from tui.line.frontend import LineFrontend
from tui.line.keyboard import Keyboard
from tui.line.pipe import STDIN, PipeConsole
from tui.line.terminal import TerminalConsole
from tui.options import Opening

if TYPE_CHECKING:
    from engine.host.chat import ChatLink


def run_line(link: "ChatLink", opening: Opening) -> int:
    try:
        controller = asyncio.run(LineChat(link, opening).run())
    finally:
        OUTPUT.drained().result()
    return controller.farewell()


class LineChat:
    def __init__(self, link: "ChatLink", opening: Opening) -> None:
        vim = link.config.ui.vim
        self._console = TerminalConsole(vim=vim) if os.isatty(STDIN) else PipeConsole()
        self._ui = ui = LineFrontend(SessionClient(link), self._console, link.config, self._quit)
        self._tasks = Tasks(lambda text: ui.say(text, "error"))
        self._announcer = Announcer(ui, self._tasks.spawn)
        self._controller: Controller = Controller(ui, self._announcer, self._tasks, opening)

    async def run(self) -> Controller:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._signalled, number)
        reading = self._controller.needs(asyncio.create_task(self._read()))
        await self._controller.run()
        reading.cancel()
        await asyncio.wait([reading])
        return self._controller

    def _quit(self) -> None:
        """A script is not asked about its jobs."""
        asks = isinstance(self._console, TerminalConsole)
        (self._controller.quit if asks else self._controller.leave)()

    async def _read(self) -> None:
        if isinstance(self._console, TerminalConsole):
            keyboard = Keyboard(self._ui, self._console, self._controller.outbox, self._tasks.spawn)
            keyboard.bind()
            self._announcer.on_catalog = keyboard.bind_plugins
            await self._console.run()
            return self._signalled(signal.SIGHUP)
        while True:
            await self._settled()
            if (
                self._controller.leaving.is_set()
                or (line := await self._console.next_line()) is None
            ):
                return
            if line.strip():
                self._controller.outbox.submit(line.strip())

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
            return self._ui.session.send(Cancel())
        self._controller.leave(128 + number)
