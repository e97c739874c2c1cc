"""The app: it lays out the widgets, and joins them and the keys to the controller."""

from typing import Any

from textual import events, on
from textual.app import ComposeResult

from engine.config.schema import Config
from engine.host.chat import ChatLink
from tui.app.attention import Attention
from tui.app.drawing import Drawing
from tui.app.frontend import AppFrontend
from tui.app.keys import KeyRouter
from tui.app.opening import warm
from tui.chat.controller import Controller
from tui.commands.client import SessionClient
from tui.internals.app import SturdyApp
from tui.internals.paint import forget_old_sizes, paint_together
from tui.options import Opening
from tui.terminal.driver import TillerDriver, driver_of
from tui.terminal.early import EarlyPrompt
from tui.terminal.frames import Frames
from tui.terminal.sequences import Background
from tui.transcript.widget import Transcript


class ChatApp(SturdyApp, inherit_bindings=False):
    TITLE = "Tiller"
    CSS = "Screen { overflow: hidden hidden; }"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False

    def __init__(
        self,
        link: ChatLink,
        config: Config,
        opening: Opening,
        early: tuple[EarlyPrompt, Frames | None] | None = None,
    ) -> None:
        super().__init__(driver_class=TillerDriver)
        self.session = SessionClient(link)
        self.ui = ui = AppFrontend(self, self.session, config, self._submit, self._quit)
        self._opening, self._early = opening, early
        self._attention = Attention(self, notifications=config.ui.notifications)
        self.controller = Controller(ui, Drawing(ui, self._attention), ui.tasks, opening)
        self.controller.on_attached = self._attached
        self._keys = KeyRouter(self, ui, self.controller.outbox, holds=opening.pick_session)

    def compose(self) -> ComposeResult:
        ui = self.ui
        yield from (ui.transcript, ui.activity, ui.todos, ui.composer, ui.status)

    def on_mount(self) -> None:
        self.ui.composer.focus_editor()

    def on_ready(self) -> None:
        self.contain_faults(self.ui.tasks.report)
        if self._early and (number := self._early[0].signalled):
            self.exit(return_code=128 + number)
        self.call_after_refresh(self.run_worker, self._chat)

    def exit(self, result: Any = None, return_code: int = 0, message: Any = None) -> None:
        """However the app is asked to exit, the session is seen to first."""
        self.controller.leave(return_code)

    async def _chat(self) -> None:
        try:
            await self.controller.run()
        finally:
            super().exit()

    def _attached(self) -> None:
        if self._early and (driver := driver_of(self)) and driver.take_over(*self._early):
            self.ui.dialogs.follow_early_typing()
        if self._opening.pick_session:
            self.call_after_refresh(self._keys.release)  # The picker is open by then.
        if problem := self.ui.theme_choice.problem:
            self.ui.say(problem, "warning")
        self.ui.tasks.spawn(warm())

    async def on_event(self, event: events.Event) -> None:
        # Keys skip Textual's queues and bindings, so they act in the order they were typed.
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._keys.route(event)
            if isinstance(event, events.Key) and len(self.ui.composer.text) <= 1:
                self.ui.status.check_branch()  # Not every terminal reports its focus.
        elif isinstance(event, events.AppFocus | events.AppBlur):
            self._attention.focused = isinstance(event, events.AppFocus)
            self.ui.status.check_branch()
        else:
            await super().on_event(event)

    def on_resize(self) -> None:
        forget_old_sizes()
        self.call_after_refresh(self.ui.dialogs.arrange)

    def _quit(self) -> None:
        self.controller.quit()

    def _submit(self, written: str, follow_up: bool) -> None:
        # The prompt empties, the message appears and the turn begins: one frame, not four.
        paint_together(self, 1 / 60)
        self.controller.outbox.submit(written, follow_up=follow_up)

    @on(Background)
    def _follow_terminal(self, message: Background) -> None:
        self.ui.tasks.spawn(self.ui.follow_terminal(light=message.light))

    @on(Transcript.EarlierWanted)
    def _load_earlier(self) -> None:
        self.ui.tasks.spawn(self.ui.scrollback.load_page())

    @on(Transcript.Selected)
    def _copy(self, message: Transcript.Selected) -> None:
        self.ui.tasks.spawn(self.ui.copy(message.text))

    @on(Transcript.LinkClicked)
    def _open_link(self, message: Transcript.LinkClicked) -> None:
        self.ui.tasks.spawn(self.ui.open_link(message.url))
