"""The full-screen app as commands see it."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

from engine.protocol.queries import ChildTranscriptQuery
from engine.protocol.views import ChildTranscript, ContextReport
from tui.app import theming
from tui.internals.app import running_driver
from tui.terminal.driver import driver_of

if TYPE_CHECKING:
    from tui.app.chat import ChatApp
    from tui.commands.frontend import Level
    from tui.commands.menus import Menu


class AppFrontend:
    def __init__(self, app: "ChatApp", *, mouse: bool) -> None:
        self.session = app.session
        self.keymap = app.keymap
        self._app = app
        self._mouse = mouse

    def say(self, text: str, level: "Level" = "info", *, markdown: bool = False) -> None:
        self._app.transcript.add_note(text, level, markdown=markdown)

    def give_back(self, text: str) -> None:
        self._app.composer.give_back(text)

    async def pick(self, menu: "Menu") -> str | None:
        from tui.app.dialogs.picker import Picker

        return await self._app.dialogs.ask(Picker(self._app, menu))

    async def show_diff(self, diff: str) -> None:
        from tui.app.dialogs.viewers import DiffViewer

        await self._app.dialogs.ask(DiffViewer(self._app, diff))

    async def show_context(self, report: ContextReport) -> None:
        from tui.app.dialogs.viewers import ContextViewer

        await self._app.dialogs.ask(ContextViewer(self._app, report))

    async def show_child(self, title: str, session_id: str) -> None:
        from tui.app.dialogs.child import ChildViewer

        page = await self.session.query(ChildTranscriptQuery(session_id), ChildTranscript)
        await self._app.dialogs.ask(ChildViewer(self._app, title, session_id, page))

    async def copy(self, text: str) -> None:
        from tui.terminal import clipboard

        if driver := running_driver(self._app):
            self._app.activity.flash(await clipboard.copy(text, driver.write))

    async def open_link(self, url: str) -> None:
        """Open a web link in a desktop's browser. Any other link is copied."""
        import webbrowser

        # Without a desktop, `webbrowser` would start a text browser on top of the app.
        desktop = os.uname().sysname == "Darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
        local = desktop and "SSH_CONNECTION" not in os.environ
        web = url.lower().startswith(("http://", "https://"))
        if not (web and local and await asyncio.to_thread(webbrowser.open, url)):
            await self.copy(url)

    async def edit_file(self, path: Path) -> None:
        from tui.composer.outside import suspended
        from tui.editor import edit_file

        await edit_file(path, suspended(self._app))

    def last_reply(self) -> str:
        return self._app.transcript.last_reply()

    def theme_name(self) -> str:
        return self._app.palette.name

    def use_theme(self, name: str) -> None:
        app = self._app
        if name != app.palette.name:
            app.palette = theming.named(name)
            theming.apply(app, app.palette)
            app.transcript.set_theme(app.palette)
            app.composer.set_theme(app.palette)

    def toggle_todos(self) -> None:
        if self.session.conversation.todos:
            self._app.todos.toggle()
        else:
            self._app.activity.flash("There are no todos yet.")

    def toggle_mouse(self) -> bool:
        self._mouse = not self._mouse
        if driver := driver_of(self._app):
            driver.set_mouse(self._mouse)
        return self._mouse

    def quit(self) -> None:
        self._app.exit()
