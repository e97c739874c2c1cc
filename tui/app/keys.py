"""Every key goes to the open dialog, an action of the app, or the prompt."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from textual import events
from textual.app import App

from engine.protocol.commands import Cancel, SendToBackground
from tui.app.frontend import AppFrontend
from tui.chat.outbox import Outbox
from tui.terminal.driver import driver_of

_TWICE = {"cancel": 0.8, "interrupt": 2.0}  # seconds within which a second press counts
_SCROLL_ROWS = 3


class KeyRouter:
    def __init__(
        self, app: App[Any], ui: AppFrontend, outbox: Outbox, *, holds: bool = False
    ) -> None:
        """`holds` is for a start with a picker, which early keys are meant for."""
        self._app, self._ui, self._outbox = app, ui, outbox
        self._primed: tuple[str, float] | None = None  # a first press, and when it expires
        self._again = False
        self._held: list[events.Key | events.Paste] | None = [] if holds else None
        transcript = ui.transcript
        self._anywhere: dict[str, Callable[[], object]] = {
            "cancel": self._cancel,
            "interrupt": self._interrupt,
            "cycle_mode": ui.session.cycle_mode,
            "details": transcript.toggle_details,
            "todos": ui.toggle_todos,
            "suspend": self._suspend,
            "redraw": self._redraw,
            "page_up": lambda: transcript.page(-1),
            "page_down": lambda: transcript.page(1),
            "scroll_up": lambda: transcript.scroll_rows(-_SCROLL_ROWS),
            "scroll_down": lambda: transcript.scroll_rows(_SCROLL_ROWS),
            "to_top": lambda: ui.tasks.spawn(ui.scrollback.to_top()),
            "to_bottom": transcript.to_bottom,
        }
        self._without_dialog: dict[str, Callable[[], object]] = {
            "find": self._find,
            "review": lambda: outbox.run("tiller:diff", "turn"),
            "palette": lambda: outbox.run("tiller:palette"),
        }

    def release(self) -> None:
        held, self._held = self._held, None
        for event in held or ():
            self.route(event)

    def route(self, event: events.Key | events.Paste) -> None:
        ui = self._ui
        if self._held is not None:
            return self._held.append(event)
        is_text = isinstance(event, events.Key) and event.is_printable
        key = event.key if isinstance(event, events.Key) else ""
        action, plugin_keys = ui.keymap.action(key) or "", ui.session.catalog.keybinds
        primed, self._primed = self._primed, None
        self._again = primed is not None and primed[0] == action and monotonic() < primed[1]
        if ui.dialogs.offer(event):
            return
        if action in self._anywhere:
            self._anywhere[action]()
        elif action in self._without_dialog:
            if not ui.dialogs.current:
                self._without_dialog[action]()
        elif action == "inbox":
            if not ui.dialogs.current or ui.dialogs.current.answers_session:
                self._outbox.run("tiller:inbox")
        elif action == "background" and self._may_be_running():
            ui.session.send(SendToBackground())
        elif not ui.dialogs.current and (line := ui.keymap.unclaimed(plugin_keys).get(key)):
            self._outbox.submit(line)
        elif is_text and key in ("?", "question_mark") and ui.composer.blank and self._may_help():
            self._help()
        elif action == "quit" and not ui.composer.text:
            ui.quit()
        elif ui.dialogs.yield_to_typing():
            if isinstance(event, events.Key):
                ui.composer.handle_key(event)
            else:
                ui.composer.handle_paste(event)

    def _may_help(self) -> bool:
        return self._held is None and not self._ui.dialogs.current

    def _help(self) -> None:
        """If typing goes on, the question mark was the start of a message."""
        from tui.commands.table import help_for

        self._ui.show_report(help_for(self._ui), lambda: self._ui.give_back("?"))

    def _may_be_running(self) -> bool:
        """Otherwise Ctrl+B keeps its meaning in a line editor."""
        return self._ui.session.conversation.activity == "tools" or not self._ui.composer.text

    def _cancel(self) -> None:
        ui = self._ui
        if ui.composer.dismiss():
            return
        if ui.dialogs.current:
            return ui.dialogs.current.close(None)
        # Even when the screen says idle: a turn may have begun that it does not show yet.
        working = ui.activity.working or ui.session.working
        if working or ui.session.role == "owner":
            ui.session.send(Cancel())
        if working:
            return
        if ui.transcript.selected_text():
            ui.transcript.clear_selection()
        elif ui.composer.text:
            # In Vim, Esc is pressed once more than needed out of habit.
            if not ui.composer.has_modes and self._pressed_twice("cancel", "clear the prompt"):
                ui.composer.clear()
        elif ui.session.conversation.messages and self._pressed_twice("cancel", "rewind"):
            self._outbox.run("tiller:rewind")

    def _interrupt(self) -> None:
        ui = self._ui
        if selection := ui.transcript.selected_text():
            ui.transcript.clear_selection()
            ui.tasks.spawn(ui.copy(selection))
        elif self._pressed_twice("interrupt", "quit"):
            ui.quit()
        elif ui.dialogs.current:
            ui.dialogs.current.close(None)
        elif ui.composer.text:
            ui.composer.clear()
        else:
            ui.session.send(Cancel())

    def _pressed_twice(self, action: str, outcome: str) -> bool:
        if self._again:
            self._ui.activity.flash("")
        else:
            self._primed = (action, monotonic() + _TWICE[action])
            hint = f"Press {self._ui.keymap.label(action)} again to {outcome}"
            self._ui.activity.flash(hint, _TWICE[action])
        return self._again

    def _redraw(self) -> None:
        if driver := driver_of(self._app):
            driver.redraw()

    def _suspend(self) -> None:
        if driver := driver_of(self._app):
            driver.suspend_process()

    def _find(self) -> None:
        from tui.app.dialogs.find import FindBar

        ui = self._ui
        bar = FindBar(ui.dialog_context(), ui.transcript, ui.scrollback)
        ui.dialogs.add(bar, lambda _: ui.transcript.clear_find())
