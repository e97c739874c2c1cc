"""The app: it lays out the widgets and hands each job to a controller."""

import signal
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from textual import events, on
from textual.app import ComposeResult
from textual.message import Message
from textual.screen import Screen

from engine.config.schema import Config
from tui.app import opening, theming
from tui.app.activity import ActivityLine
from tui.app.attention import Attention
from tui.app.connection import Connection
from tui.app.dialogs.queue import DialogQueue
from tui.app.faults import Faults
from tui.app.frontend import AppFrontend
from tui.app.keys import KeyRouter
from tui.app.outbox import Outbox
from tui.app.prompts import Prompts
from tui.app.scrollback import Scrollback
from tui.app.status import StatusLine
from tui.app.todos import TodoPanel
from tui.commands.client import SessionClient
from tui.completion import Completion
from tui.composer.widget import Composer
from tui.internals.app import SturdyApp
from tui.internals.paint import forget_old_sizes
from tui.keymap import Keymap
from tui.terminal.driver import TillerDriver
from tui.transcript.widget import Transcript

if TYPE_CHECKING:
    from engine.host.chat import ChatLink
    from tui.app.panels.base import Panel


class ChatScreen(Screen[None], inherit_bindings=False):
    DEFAULT_CSS = "ChatScreen { overflow: hidden hidden; }"


class ChatApp(SturdyApp, inherit_bindings=False):
    TITLE = "Tiller"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(
        self,
        link: "ChatLink | Callable[[], ChatLink]",
        config: Config,
        start: opening.Opening | None = None,
    ) -> None:
        super().__init__(driver_class=TillerDriver)
        self.keymap = Keymap(config.keys)
        self.session = SessionClient(link)
        self.palette = theming.starting_theme(config)
        theming.apply(self, self.palette)

        self.transcript = Transcript(self.palette)
        self.activity = ActivityLine(self.keymap)
        self.todos = TodoPanel()
        self.composer = Composer(self.keymap, self.palette, self._complete, deliver=self._take)
        self.status = StatusLine(self.keymap, self.session)
        self.panels: dict[type[Panel], Panel] = {}

        self.faults = Faults(self)
        self.frontend = AppFrontend(self, mouse=config.ui.mouse)
        self.attention = Attention(self, notifications=config.ui.notifications)
        self.dialogs = DialogQueue(self)
        self.prompts = Prompts(self)
        self.scrollback = Scrollback(self)
        self.outbox = Outbox(self)
        self.keys = KeyRouter(self, holds_text=bool(start and start.pick_session))
        self.connection = Connection(self, start or opening.Opening())

    def get_default_screen(self) -> Screen[None]:
        return ChatScreen()

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self.activity, self.todos, self.composer, self.status)

    def on_mount(self) -> None:
        self.composer.focus_editor()
        self.connection.begin()

    def on_ready(self) -> None:
        self.contain_faults(self.faults.report)
        if not self.session.linked:
            self.call_after_refresh(self.run_worker, self.connection.open_late)

    def spawn(self, job: Coroutine[Any, Any, object]) -> None:
        """Run a job in the background, and report its failure."""
        self.run_worker(self.faults.guard(lambda: job))

    def add_panel(self, kind: "type[Panel]") -> None:
        if kind not in self.panels:
            self.panels[kind] = kind(self)
            self.screen.mount(self.panels[kind], before=self.todos)

    def exit(self, result: Any = None, return_code: int = 0, message: Any = None) -> None:
        """However the app is asked to exit, the session is seen to first."""
        leave, hung_up = super().exit, return_code == 128 + signal.SIGHUP
        self.connection.close(lambda: leave(result, return_code, message), hung_up=hung_up)

    async def on_event(self, event: events.Event) -> None:
        # Keys skip Textual's queues and bindings, so they act in the order they were typed.
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.keys.route(event)
        elif isinstance(event, events.AppFocus | events.AppBlur):
            self.attention.focused = isinstance(event, events.AppFocus)
        else:
            await super().on_event(event)

    def on_resize(self) -> None:
        forget_old_sizes()
        self.call_after_refresh(self.dialogs.arrange)

    def _complete(self, text: str) -> list[Completion]:
        from tui.commands.dispatch import complete

        return complete(text, self.session.catalog)

    def _take(self, message: Message) -> None:
        """Called, not posted: a posted prompt could be overtaken by the Esc that follows it."""
        match message:
            case Composer.Submitted():
                self.outbox.submit(message.written, follow_up=message.follow_up)
            case Composer.CommandRequested():
                self.session.send(message.command)
            case Composer.Noticed():
                self.frontend.say(message.text, "warning")

    @on(Transcript.EarlierWanted)
    def _load_earlier(self) -> None:
        self.spawn(self.scrollback.load_page())

    @on(Transcript.Selected)
    def _copy(self, message: Transcript.Selected) -> None:
        self.spawn(self.frontend.copy(message.text))

    @on(Transcript.LinkClicked)
    def _open_link(self, message: Transcript.LinkClicked) -> None:
        self.spawn(self.frontend.open_link(message.url))
