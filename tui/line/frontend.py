"""Line mode as commands see it."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from textwrap import indent

from engine.client.client import Client
from engine.config.choices import load_choices
from engine.config.schema import Config
from engine.errors import TillerError
from engine.protocol.queries import ChangesQuery, ChildTranscriptQuery
from engine.protocol.review import Changes, ReviewNotes
from engine.protocol.views import ContextReport, JobRow, PromptRequest, Report, TranscriptPage
from themes.loader import AUTO, load_theme, theme_choices
from tui import editor
from tui.commands.client import SessionClient
from tui.commands.frontend import Level, Origin, in_engine
from tui.commands.menus import Menu
from tui.commands.wording import facts
from tui.keymap import Keymap
from tui.line.asking import ask
from tui.line.console import OUTPUT, Console
from tui.line.menus import LinePicker
from tui.line.status import todo_list
from tui.line.transcript import LineTranscript
from tui.line.wording import KEYS
from tui.plaintext import tool_title, visible
from tui.terminal import clipboard


class LineFrontend:
    def __init__(
        self, session: SessionClient, console: Console, config: Config, quit: Callable[[], None]
    ) -> None:
        self.session = session
        self.keymap = Keymap(config.keys, KEYS)
        self.console = console
        self.transcript = LineTranscript(console.write)
        self.floor = asyncio.Lock()  # held by the one menu or question that is being put
        self.reviewed = ""
        self._quit = quit
        self._theme = str(load_choices().get("theme") or config.theme or AUTO).lower()

    def say(self, text: str, level: Level = "info") -> None:
        self.console.write(text if level == "info" else f"{level.capitalize()}: {text}")

    def give_back(self, text: str) -> None:
        self.console.give_back(text)

    async def pick(self, menu: Menu) -> str | None:
        async with self.floor:
            return await LinePicker(self.console, menu).pick()

    async def ask_for(self, origin: Origin, request: PromptRequest) -> str | None:
        async with self.floor:
            self.say(f"\nFrom another session: {facts(origin.title, origin.place)}")
            for who, text in (("You said", origin.asked), ("It said", origin.said)):
                if text:
                    self.say(f"{who}: {text}")
            return await ask(self.console, request, mid_turn=False)

    def show_report(self, report: Report) -> None:
        self.say(str(report))

    async def show_diff(self, diff: str) -> None:
        self.say(visible(diff).rstrip("\n"))

    async def review(self, session: Client, changes: Changes, notes: ReviewNotes) -> None:
        from tui.review.printing import HOW_TO_ACT, print_review

        if not changes.counted:
            changes = await session.query(ChangesQuery(changes.scope, counted=True), Changes)
        await print_review(session, changes, notes, self.say)
        elsewhere = f"To comment, switch to it: /sessions {session.conversation.session_id}"
        self.say(f"\n{HOW_TO_ACT if session is self.session else elsewhere}")

    async def show_context(self, report: ContextReport) -> None:
        window = f"{'an assumed ' * report.window_guessed}{report.window:,}"
        self.say(f"Context: {sum(report.parts.values()):,} of {window} tokens")
        for name, count in report.parts.items():
            self.say(f"  {tool_title(name)}: {count:,}")

    async def show_child(self, title: str, session_id: str) -> None:
        page = await self.session.query(ChildTranscriptQuery(session_id), TranscriptPage)
        self.say(f"\nTranscript of {title}")
        LineTranscript(lambda text: self.say(indent(text, "| ", bool))).catch_up(page, ())
        self.say("End of that transcript.")

    async def show_jobs(self, rows: list[JobRow], first: int | None) -> None:
        await in_engine(self, "jobs", str(first or ""))

    async def copy(self, text: str) -> str:
        self.say(outcome := await clipboard.copy(text, self._ask_terminal))
        return outcome

    async def edit_file(self, path: Path, line: int | None = None) -> None:
        await editor.edit_file(path, self.console.handed_over(), line)

    def last_reply(self) -> str:
        return self.transcript.last_reply

    def theme_name(self) -> str:
        return self._theme if self._theme in theme_choices() else AUTO

    def use_theme(self, name: str) -> None:
        """There is no colour here, but the choice holds for the full screen."""
        load_theme(name)
        self._theme = name.strip().lower()

    def toggle_todos(self) -> None:
        self.say(todo_list(self.session.conversation.todos))

    def toggle_mouse(self) -> None:
        raise TillerError("Line mode always leaves the mouse to your terminal.")

    def quit(self) -> None:
        self._quit()

    def _ask_terminal(self, sequence: str) -> None:
        if self.console.dumb:
            raise TillerError("There is no way to the clipboard here. /export saves the session.")
        OUTPUT.write(sequence)
