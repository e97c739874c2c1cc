"""Every key goes to the open dialog, an action of the app, or the prompt."""

from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from textual import events

from engine.protocol.commands import Cancel, SendToBackground
from tui.terminal.driver import driver_of

if TYPE_CHECKING:
    from tui.app.chat import ChatApp

_TWICE = {"cancel": 0.8, "interrupt": 2.0}  # seconds within which a second press counts
_SCROLL_ROWS = 3


class KeyRouter:
    def __init__(self, app: "ChatApp", *, holds_text: bool = False) -> None:
        """`holds_text` is for a start with a picker, which early text is meant for."""
        self._app, self._holds_text = app, holds_text
        self._primed: tuple[str, float] | None = None  # a first press, and when it expires
        self._again = False
        self._held: list[events.Key | events.Paste] | None = None if app.session.linked else []
        transcript = app.transcript
        self._anywhere: dict[str, Callable[[], object]] = {
            "cancel": self._cancel,
            "interrupt": self._interrupt,
            "cycle_mode": app.session.cycle_mode,
            "details": transcript.toggle_details,
            "todos": app.frontend.toggle_todos,
            "suspend": self._suspend,
            "redraw": lambda: app.refresh(layout=True),
            "page_up": lambda: transcript.page(-1),
            "page_down": lambda: transcript.page(1),
            "scroll_up": lambda: transcript.scroll_rows(-_SCROLL_ROWS),
            "scroll_down": lambda: transcript.scroll_rows(_SCROLL_ROWS),
            "to_top": lambda: app.spawn(app.scrollback.to_top()),
            "to_bottom": transcript.to_bottom,
        }
        self._without_dialog = {"find": self._find, "palette": self._palette}

    def release(self) -> None:
        """The session is there. Until now the prompt took plain text, and other keys waited."""
        held, self._held = self._held, None
        for event in held or ():
            self.route(event)

    def shelve(self) -> bool:
        """There will be no session. What was typed, if anything, goes to the prompt history."""
        composer = self._app.composer
        for event in self._held or ():
            if isinstance(event, events.Paste):
                composer.handle_paste(event)
            elif event.key == "enter":
                composer.insert("\n")
            elif event.is_printable or event.key == "backspace":
                composer.handle_key(event)
        text = composer.written.strip()
        composer.set_text(text)
        composer.clear()
        return bool(text)

    def route(self, event: events.Key | events.Paste) -> None:
        app = self._app
        is_text = isinstance(event, events.Key) and event.is_printable
        if self._held or (self._held is not None and (self._holds_text or not is_text)):
            return self._held.append(event)
        action = app.keymap.action(event.key) or "" if isinstance(event, events.Key) else ""
        primed, self._primed = self._primed, None
        self._again = primed is not None and primed[0] == action and monotonic() < primed[1]
        if app.dialogs.offer(event):
            return
        if action in self._anywhere:
            self._anywhere[action]()
        elif action in self._without_dialog:
            if not app.dialogs.current:
                self._without_dialog[action]()
        elif action == "background" and self._may_be_running():
            app.session.send(SendToBackground())
        elif not app.dialogs.current and (line := self._plugin_line(event)):
            app.composer.submit(line)
        elif action == "quit" and not app.composer.text:
            app.exit()
        elif app.dialogs.yield_to_typing():
            if isinstance(event, events.Key):
                app.composer.handle_key(event)
            else:
                app.composer.handle_paste(event)

    def _may_be_running(self) -> bool:
        """Otherwise Ctrl+B keeps its meaning in a line editor."""
        return self._app.session.conversation.activity == "tools" or not self._app.composer.text

    def _plugin_line(self, event: events.Key | events.Paste) -> str | None:
        keybinds = self._app.session.catalog.keybinds
        if keybinds and isinstance(event, events.Key):
            return self._app.keymap.unclaimed(keybinds).get(event.key)
        return None

    def _cancel(self) -> None:
        app = self._app
        if app.composer.dismiss():
            return
        if app.dialogs.current:
            return app.dialogs.current.close(None)
        # Even when the screen says idle: a turn may have begun that it does not show yet.
        working = app.activity.working or app.session.working
        if working or app.session.role == "owner":
            app.session.send(Cancel())
        if working:
            return
        if app.transcript.selected_text():
            app.transcript.clear_selection()
        elif app.composer.text:
            if self._pressed_twice("cancel", "clear the prompt"):
                app.composer.clear()
        elif app.session.conversation.messages and self._pressed_twice("cancel", "rewind"):
            from tui.commands import dispatch

            app.spawn(dispatch.run(app.frontend, "rewind"))

    def _interrupt(self) -> None:
        app = self._app
        if selection := app.transcript.selected_text():
            app.transcript.clear_selection()
            app.spawn(app.frontend.copy(selection))
        elif self._pressed_twice("interrupt", "quit"):
            app.exit()
        elif app.dialogs.current:
            app.dialogs.current.close(None)
        elif app.composer.text:
            app.composer.clear()
        else:
            app.session.send(Cancel())

    def _pressed_twice(self, action: str, outcome: str) -> bool:
        if self._again:
            self._app.activity.flash("")
        else:
            self._primed = (action, monotonic() + _TWICE[action])
            hint = f"Press {self._app.keymap.label(action)} again to {outcome}"
            self._app.activity.flash(hint, _TWICE[action])
        return self._again

    def _suspend(self) -> None:
        if driver := driver_of(self._app):
            driver.suspend_process()

    def _find(self) -> None:
        from tui.app.dialogs.find import FindBar

        self._app.dialogs.add(FindBar(self._app), lambda _: self._app.transcript.clear_find())

    def _palette(self) -> None:
        from tui.commands import dispatch

        self._app.spawn(dispatch.palette(self._app.frontend))
