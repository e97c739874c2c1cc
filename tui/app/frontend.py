"""The full screen's widgets, and the screen as commands see it."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual.app import App

from engine.client.client import Client
from engine.config.schema import Config
from engine.protocol.queries import ChildTranscriptQuery
from engine.protocol.review import Changes, ReviewNotes
from engine.protocol.views import ChildTranscript, ContextReport, JobRow, PromptRequest, Report
from tui.app import theming
from tui.app.activity import ActivityLine
from tui.app.dialogs.queue import DialogQueue
from tui.app.scrollback import Scrollback
from tui.app.status import StatusLine
from tui.app.todos import TodoPanel
from tui.chat.tasks import Tasks
from tui.commands.client import SessionClient
from tui.commands.frontend import Level, Origin
from tui.commands.menus import Menu
from tui.completion import Completion
from tui.composer.widget import Composer
from tui.internals.app import running_driver
from tui.keymap import Keymap
from tui.terminal.driver import driver_of
from tui.transcript.widget import Transcript

if TYPE_CHECKING:
    from tui.app.dialogs.base import DialogContext
    from tui.app.panels.base import Panel


class AppFrontend:
    def __init__(
        self,
        app: App[Any],
        session: SessionClient,
        config: Config,
        submit: Callable[[str, bool], None],
        quit: Callable[[], None],
    ) -> None:
        """`submit` gets what is entered, and whether it is a follow-up."""
        self.session, self._quit = session, quit
        self.keymap = Keymap(config.keys)
        self.tasks = Tasks(lambda text: self.say(text, "error"))
        self._app, self._mouse = app, config.ui.mouse
        self.reviewed = ""
        self.theme_choice = theming.ThemeChoice(config)
        self._theme = self.theme_choice.theme
        theming.apply(app, self._theme)

        self.transcript = Transcript(self._theme)
        self.transcript.name_review_key(self.keymap.label("review"))
        self.activity = ActivityLine(self.keymap)
        self.todos = TodoPanel()
        warn = partial(self.say, level="warning")
        self.composer = Composer(
            self.keymap,
            self._theme,
            self._complete,
            submit=submit,
            request=session.send,
            notice=warn,
            vim=config.ui.vim,
        )
        self.status = StatusLine(self.keymap, session)
        self.dialogs = DialogQueue(app, self.composer, self.update_panels)
        self.scrollback = Scrollback(session, self.transcript)
        self._panels: dict[type[Panel], Panel] = {}

    def dialog_context(self) -> "DialogContext":
        from tui.app.dialogs.base import DialogContext

        return DialogContext(
            self.keymap, lambda: self._theme, lambda: bool(self.composer.text), self.tasks.spawn
        )

    def update_panels(self) -> None:
        if self.session.subagents:
            from tui.app.panels.subagents import SubagentPanel

            self._add_panel(SubagentPanel)
        if self.session.conversation.loop:
            from tui.app.panels.loop import LoopPanel

            self._add_panel(LoopPanel)
        covered = (dialog := self.dialogs.current) is not None
        self.transcript.display = not (dialog and dialog.fills)
        self.status.display = self.activity.display = not (dialog and dialog.takes == "screen")
        self.todos.show(self.session.conversation.todos, covered=covered)
        for panel in self._panels.values():
            panel.update(covered=covered)

    def say(self, text: str, level: Level = "info") -> None:
        self.transcript.add_note(text, level)

    def show_report(self, report: Report, on_typing: Callable[[], None] | None = None) -> None:
        from tui.app.dialogs.report import ReportViewer

        # During a turn it would scroll away, and the Esc meant for it would stop the turn.
        if report.title or self.session.busy or not self.transcript.add_report(report):
            self.dialogs.add(ReportViewer(self.dialog_context(), report, on_typing), lambda _: None)

    def give_back(self, text: str) -> None:
        self.composer.give_back(text)

    async def pick(self, menu: Menu) -> str | None:
        from tui.app.dialogs.picker import Picker

        return await self.dialogs.ask(Picker(self.dialog_context(), menu))

    async def ask_for(self, origin: Origin, request: PromptRequest) -> str | None:
        from tui.app.dialogs.requests import dialog_for

        dialog = dialog_for(self.dialog_context(), request, self.session)
        dialog.origin, dialog.unprompted = origin, False
        return await self.dialogs.ask(dialog)

    async def show_diff(self, diff: str) -> None:
        from tui.app.dialogs.viewers import DiffViewer

        await self.dialogs.ask(DiffViewer(self.dialog_context(), diff))

    async def review(self, session: Client, changes: Changes, notes: ReviewNotes) -> None:
        from tui.review.screen import ReviewScreen
        from tui.review.state import Review

        review = Review(session, changes, notes)
        await review.read(review.blocks[0])
        await self.dialogs.ask(ReviewScreen(self.dialog_context(), self, review))
        if session is self.session:
            self.reviewed = review.changes.scope

    async def show_context(self, report: ContextReport) -> None:
        from tui.app.dialogs.viewers import ContextViewer

        await self.dialogs.ask(ContextViewer(self.dialog_context(), report))

    async def show_child(self, title: str, session_id: str) -> None:
        from tui.app.dialogs.child import ChildViewer

        page = await self.session.query(ChildTranscriptQuery(session_id), ChildTranscript)
        await self.dialogs.ask(
            ChildViewer(self.dialog_context(), self.session, title, session_id, page)
        )

    async def show_jobs(self, rows: list[JobRow], first: int | None) -> None:
        from tui.app.dialogs.jobs import JobsPanel

        await self.dialogs.ask(JobsPanel(self.dialog_context(), self.session, rows, first))

    async def copy(self, text: str) -> str:
        from tui.terminal import clipboard

        if not (driver := running_driver(self._app)):
            return ""
        self.activity.flash(outcome := await clipboard.copy(text, driver.write))
        return outcome

    async def open_link(self, url: str) -> None:
        """Open a web link in a desktop's browser. Any other link is copied."""
        import webbrowser

        # Without a desktop, `webbrowser` would start a text browser on top of the app.
        desktop = os.uname().sysname == "Darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
        local = desktop and "SSH_CONNECTION" not in os.environ
        web = url.lower().startswith(("http://", "https://"))
        if not (web and local and await asyncio.to_thread(webbrowser.open, url)):
            await self.copy(url)

    async def edit_file(self, path: Path, line: int | None = None) -> None:
        from tui.composer.outside import suspended
        from tui.editor import edit_file

        await edit_file(path, suspended(self._app), line)

    def last_reply(self) -> str:
        return self.transcript.last_reply()

    def theme_name(self) -> str:
        return self.theme_choice.name

    def use_theme(self, name: str) -> None:
        self.theme_choice.pick(name)
        if self.theme_choice.theme != self._theme:
            self._theme = self.theme_choice.theme
            theming.apply(self._app, self._theme)
            self.transcript.set_theme(self._theme)
            self.composer.set_theme(self._theme)

    async def follow_terminal(self, *, light: bool) -> None:
        choice = self.theme_choice
        if light != choice.on_light:
            choice.on_light = light
            self.use_theme(choice.name)
            await asyncio.to_thread(choice.remember_terminal)

    def toggle_todos(self) -> None:
        if self.session.conversation.todos:
            self.todos.toggle()
        else:
            self.activity.flash("There are no todos yet.")

    def toggle_mouse(self) -> None:
        self._mouse = not self._mouse
        if driver := driver_of(self._app):
            driver.set_mouse(self._mouse)
        if self._mouse:
            self.say("Tiller has the mouse: scroll, click to unfold, drag to copy.")
        else:
            self.say("Your terminal has the mouse, for its own selection. /mouse takes it back.")

    def quit(self) -> None:
        self._quit()

    def _add_panel(self, kind: "type[Panel]") -> None:
        if kind not in self._panels:
            self._panels[kind] = kind(self, self.tasks.spawn)
            self._app.screen.mount(self._panels[kind], before=self.todos)

    def _complete(self, text: str) -> list[Completion]:
        from tui.commands.dispatch import complete

        return complete(text, self.session.catalog)
