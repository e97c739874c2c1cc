"""What the keys do. Editing keys are prompt-toolkit's own."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition, FilterOrBool, vi_navigation_mode

from engine.prompt.history import History
from engine.prompt.marks import plain
from engine.prompt.returning import after_editor
from engine.protocol.commands import Cancel, SendToBackground, SetDraft, SteerNow
from tui.chat.outbox import Outbox
from tui.chat.tasks import Spawn
from tui.commands.menus import Choice, Menu
from tui.commands.reading import preview
from tui.composer.recall import Recall
from tui.editor import edit_text
from tui.line.completing import Completer
from tui.line.frontend import LineFrontend
from tui.line.queue import edit_queue
from tui.line.terminal import TerminalConsole

_SAVE_AFTER = 0.3  # seconds from a change of the draft to saving it
_TWICE_WITHIN = {"cancel": 0.6, "interrupt": 2.0}
_MODIFIERS = {"ctrl": "c-", "shift": "s-"}
_IDLE_WITH_ALT = ("up", "down", "home", "end", "pageup", "pagedown", "insert")
_KEY_NAMES = {"esc": "escape", "pgup": "pageup", "pgdn": "pagedown"}


class Keyboard:
    def __init__(
        self, ui: LineFrontend, console: TerminalConsole, outbox: Outbox, spawn: Spawn
    ) -> None:
        self._ui, self._console, self._outbox, self._spawn = ui, console, outbox, spawn
        self._history = History()
        self._completer = Completer(ui, console)
        self._recall = Recall(self._history, lambda: console.draft, console.set_draft)
        self._pressed_at: dict[str, float] = {}
        self._plugin_keys: set[str] = set()
        self._saving: asyncio.TimerHandle | None = None
        self._backslash_at: int | None = None  # the caret, just after one was typed
        console.message.on_text_changed += self._draft_changed
        console.preview = self._preview

    def bind(self) -> None:
        ui, console, spawn = self._ui, self._console, self._spawn
        writing = Condition(lambda: not console.asking)
        empty = writing & Condition(lambda: not console.draft)
        running = Condition(lambda: ui.session.conversation.activity == "tools") | empty
        self._add(["up"], lambda: self._vertical(-1), writing)
        self._add(["down"], lambda: self._vertical(1), writing)
        self._add(["tab"], self._complete, writing)
        self._add(["\\"], self._backslash, writing & ~vi_navigation_mode)
        self._add(["c-x"], _take_as_typed, True)
        for key in _IDLE_WITH_ALT:  # or the Esc that stands for Alt would stop the turn
            self._add(["escape", key], lambda: None, True)
        actions: dict[str, tuple[Callable[[], object], FilterOrBool]] = {
            "send": (self._send, True),
            "follow_up": (self._follow_up, writing),
            "newline": (lambda: get_app().current_buffer.insert_text("\n"), True),
            "cancel": (self._cancel, True),
            "interrupt": (self._interrupt, True),
            "quit": (ui.quit, empty),
            "cycle_mode": (ui.session.cycle_mode, True),
            "details": (lambda: ui.say(ui.transcript.last_details or "No details yet."), True),
            "todos": (ui.toggle_todos, True),
            "background": (lambda: ui.session.send(SendToBackground()), running),
            "palette": (lambda: self._outbox.run("tiller:palette"), writing),
            "inbox": (lambda: self._outbox.run("tiller:inbox"), writing),
            "history_search": (lambda: spawn(self._search_history()), writing),
            "external_editor": (lambda: spawn(self._edit_outside()), writing),
            "suspend": (lambda: spawn(console.suspend()), True),
        }
        for action, (run, when) in actions.items():
            for label in ui.keymap.labels(action):
                with suppress(ValueError):  # a key that prompt-toolkit cannot tell apart
                    self._add(_sequence(label), run, when)
        if console.dumb:  # editors' shells send a line feed for Enter
            self._add(["c-j"], self._send, True)
        self.bind_plugins()

    def bind_plugins(self) -> None:
        for key in self._plugin_lines().keys() - self._plugin_keys:
            self._plugin_keys.add(key)
            with suppress(ValueError):
                bound = Condition(partial(self._runs_plugin, key))
                self._add(_sequence(key), partial(self._run_plugin, key), bound)

    def _plugin_lines(self) -> dict[str, str]:
        return self._ui.keymap.unclaimed(self._ui.session.catalog.keybinds)

    def _runs_plugin(self, key: str) -> bool:
        return key in self._plugin_lines() and not self._console.asking

    def _run_plugin(self, key: str) -> None:
        self._outbox.submit(self._plugin_lines()[key])

    def _add(self, keys: list[str], run: Callable[[], object], when: FilterOrBool) -> None:
        def press(_: object) -> None:
            run()

        self._console.keys.add(*keys, filter=when)(press)

    def _send(self, *, follow_up: bool = False) -> None:
        console = self._console
        if console.asking:
            console.answer(accept=True)
        elif not follow_up and self._backslash_at == console.message.cursor_position:
            console.message.delete_before_cursor()
            console.message.insert_text("\n")
        elif text := console.draft.strip():
            self._clear()
            self._outbox.submit(text, follow_up=follow_up)
        elif self._ui.session.busy and not follow_up:
            self._ui.session.send(SteerNow())

    def _backslash(self) -> None:
        """Backslash, then Enter, is a new line in any terminal."""
        self._console.message.insert_text("\\")
        self._backslash_at = self._console.message.cursor_position

    def _preview(self, written: str) -> str:
        session, is_draft = self._ui.session, not self._console.asking
        folder = Path(session.conversation.cwd)
        shown = preview(written.strip(), folder, session.catalog, commands=is_draft)
        if session.looping and not shown.runs:  # A loop takes text only.
            return ""
        return " · ".join(filter(None, (*shown.phrases, shown.offer)))

    def _clear(self) -> None:
        self._history.session_id = self._ui.session.conversation.session_id
        self._recall.finish()
        self._history.add(self._console.draft.strip())
        self._console.clear_draft()
        self._save_draft()

    def _follow_up(self) -> None:
        if self._ui.session.busy and not self._completer.applies:
            self._send(follow_up=True)
        else:
            self._complete()

    def _complete(self) -> None:
        if self._completer.applies:
            self._spawn(self._completer.complete())

    def _stop(self) -> bool:
        """False if there is nothing to stop."""
        if self._console.asking:
            self._console.answer(accept=False)
            return True
        session = self._ui.session
        if session.role != "owner":
            return False
        session.send(Cancel())  # an idle session may still be downloading a model
        return session.working or self._ui.transcript.shell_running

    def _cancel(self) -> None:
        typed = bool(self._console.draft)
        if (typed or not self._ui.session.busy) and self._console.leave_insert_mode() and typed:
            return
        if not self._stop() and not self._console.draft and self._twice("cancel"):
            self._outbox.run("tiller:rewind")

    def _interrupt(self) -> None:
        if self._stop():
            return
        if self._console.draft:
            self._clear()
        elif self._twice("interrupt"):
            self._ui.quit()
        else:
            self._ui.say(f"Press {self._ui.keymap.label('interrupt')} again to quit.")

    def _twice(self, action: str) -> bool:
        now, before = time.monotonic(), self._pressed_at.pop(action, None)
        if before is not None and now - before < _TWICE_WITHIN[action]:
            return True
        self._pressed_at[action] = now
        return False

    def _vertical(self, step: int) -> None:
        buffer = self._console.message
        if 0 <= buffer.document.cursor_position_row + step < buffer.document.line_count:
            (buffer.cursor_up if step < 0 else buffer.cursor_down)()
        elif step < 0 and not buffer.text and self._ui.session.conversation.queue:
            self._spawn(edit_queue(self._ui))
        else:
            self._recall.step(step)

    async def _search_history(self) -> None:
        rows = [Choice(text, plain(text)) for text in reversed(self._history.entries())]
        if text := await self._ui.pick(Menu("Earlier prompts", rows, searchable=True)):
            self._console.give_back(text)

    async def _edit_outside(self) -> None:
        before = self._console.draft
        edited = after_editor(before, await edit_text(plain(before), self._console.handed_over()))
        # A cancelled turn may have given text back meanwhile.
        self._console.set_draft(self._console.draft.removesuffix(before) + edited)

    def _draft_changed(self, _: object) -> None:
        self._backslash_at = None
        if not self._saving:
            self._saving = asyncio.get_running_loop().call_later(_SAVE_AFTER, self._save_draft)

    def _save_draft(self) -> None:
        if self._saving:
            self._saving.cancel()
        self._saving = None
        self._ui.session.send(SetDraft(self._console.draft))


def _take_as_typed() -> None:
    buffer = get_app().current_buffer
    buffer.text = plain(buffer.text)


def _sequence(label: str) -> list[str]:
    """A key such as "Alt+Enter" in prompt-toolkit's names."""
    *modifiers, base = label.lower().split("+")
    prefix = "".join(_MODIFIERS.get(each, f"{each}-") for each in modifiers if each != "alt")
    key = prefix + _KEY_NAMES.get(base, base)
    return ["escape", key] if "alt" in modifiers else [key]
