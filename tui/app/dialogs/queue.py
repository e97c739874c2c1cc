"""Shows one dialog at a time, and keeps it from taking keys meant for the draft."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App
from textual.timer import Timer

from tui.composer.widget import Composer
from tui.internals.paint import forget_removed_widgets

if TYPE_CHECKING:
    from tui.app.dialogs.base import Dialog

PAUSE = 0.5  # seconds without typing before a dialog that came unasked takes keys
_ROOMY = 20  # rows; on a shorter screen a dialog takes the prompt's place
_AROUND = 2  # rows: the activity and the status line
_TRANSCRIPT_ROWS = 3


class DialogQueue:
    def __init__(self, app: App[Any], composer: Composer, make_way: Callable[[], None]) -> None:
        """`make_way` is called when a dialog may have opened or closed."""
        self._app, self._composer, self._make_way = app, composer, make_way
        self._waiting: dict[Dialog, Callable[[str | None], None]] = {}
        self._typed_at = self._shown_at = -PAUSE
        self._arming: Timer | None = None

    @property
    def current(self) -> "Dialog | None":
        return next(iter(self._waiting), None)

    def add(self, dialog: "Dialog", answered: Callable[[str | None], None]) -> None:
        dialog.close = partial(self._answer, dialog)
        shown = self.current
        if shown and shown.answers_session and not (dialog.answers_session or dialog.unprompted):
            # The user may want /diff or /sessions before answering.
            shown.display = False
            self._waiting = {dialog: answered, **self._waiting}
        self._waiting[dialog] = answered
        if dialog is self.current:
            self._show_next()

    async def ask(self, dialog: "Dialog") -> str | None:
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.add(dialog, answer.set_result)
        try:
            return await answer
        finally:
            self.withdraw(dialog)

    def _answer(self, dialog: "Dialog", value: str | None) -> None:
        if (answered := self._waiting.get(dialog)) and not dialog.locked:
            answered(value)
            self.withdraw(dialog)

    def withdraw(self, dialog: "Dialog") -> None:
        was_shown = dialog is self.current
        if not self._waiting.pop(dialog, None):
            return
        if was_shown or dialog.is_attached:
            dialog.display = False
            dialog.remove()
            forget_removed_widgets()
        if was_shown:
            self._show_next()

    def offer(self, event: events.Key | events.Paste) -> bool:
        """Whether the open dialog took this."""
        if not (dialog := self.current):
            return False
        if dialog.unprompted and event.time < self._shown_at:
            return False  # It was typed before there was anything to answer.
        if not dialog.armed and monotonic() - self._typed_at >= PAUSE:
            self._arm(dialog)  # the key beat the timer
        if not (dialog.armed and dialog.take(event)):
            return False
        if not dialog.unprompted:
            self._typed_at = monotonic()
        return True

    def yield_to_typing(self) -> bool:
        """Whether a key may go to the draft. If so, dialogs wait for the next pause."""
        if (dialog := self.current) and not (dialog.unprompted or dialog.locked):
            return False
        self._typed_at = monotonic()
        if dialog:
            self._arm_after_pause(dialog)
        return True

    def follow_early_typing(self) -> None:
        """The keys from before the app was up are on their way, and none of them is an answer."""
        self._shown_at = monotonic()
        self.yield_to_typing()

    def arrange(self) -> None:
        """Share out the screen between the dialog and the prompt."""
        app, dialog, composer = self._app, self.current, self._composer
        in_charge = dialog is not None and dialog.armed
        (width, height), roomy = app.size, app.size.height >= _ROOMY
        keeps_prompt = not in_charge or (dialog is not None and dialog.unprompted and roomy)
        if dialog and dialog.takes == "screen":
            dialog.fit(width, height)
        elif dialog:
            prompt_rows = max(composer.outer_size.height, 3)
            spare = _AROUND + _TRANSCRIPT_ROWS * (roomy and dialog.takes == "nothing")
            dialog.fit(width, height - spare - prompt_rows * keeps_prompt)
            if dialog.overflows and dialog.answers_session:
                keeps_prompt = not in_charge or (keeps_prompt and bool(composer.text))
                dialog.fit(width, height - _AROUND - prompt_rows * keeps_prompt, cramped=True)
        composer.display = keeps_prompt
        self._make_way()
        if in_charge:
            app.screen.set_focus(None)
        else:
            composer.focus_editor()

    def _show_next(self) -> None:
        self._stop_arming()
        if not (dialog := self.current):
            return self.arrange()
        dialog.display, self._shown_at = True, monotonic()
        if not dialog.is_attached:
            self._app.screen.mount(dialog, before=self._composer)
        if dialog.unprompted and monotonic() - self._typed_at < PAUSE:
            self._arm_after_pause(dialog)
        else:
            self._arm(dialog)

    def _arm_after_pause(self, dialog: "Dialog") -> None:
        self._stop_arming()
        left = max(self._typed_at + PAUSE - monotonic(), 0.01)
        self._arming = self._app.set_timer(left, lambda: self._arm_if_paused(dialog))
        dialog.armed = False
        self.arrange()

    def _arm_if_paused(self, dialog: "Dialog") -> None:
        # A timer's callback waits in the app's queue, and a key may have got in ahead of it.
        if dialog is self.current and not dialog.armed:
            (self._arm if monotonic() - self._typed_at >= PAUSE else self._arm_after_pause)(dialog)

    def _arm(self, dialog: "Dialog") -> None:
        self._stop_arming()
        dialog.armed = not dialog.locked
        self.arrange()

    def _stop_arming(self) -> None:
        if self._arming:
            self._arming.stop()
            self._arming = None
