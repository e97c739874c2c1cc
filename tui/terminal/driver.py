"""Textual's link to the terminal: asleep at rest, and leaving the terminal as it found it."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Any

from textual import constants, events
from textual.app import App
from textual.geometry import Size
from textual.message import Message

from tui.internals.app import FramedDriver, running_driver
from tui.plaintext import one_line
from tui.terminal import modes
from tui.terminal.decoder import Decoder
from tui.terminal.early import EarlyPrompt
from tui.terminal.frames import Frames
from tui.terminal.reader import Reader
from tui.terminal.sequences import SchemeChanged
from tui.terminal.writer import Writer

# Focus reports, and the title saved.
_ENTER, _LEAVE = "\x1b[?1004h\x1b[22;0t", "\x1b[23;0t\x1b[?1004l" + modes.LEAVE
# Clicks, drags and the wheel. Plain movement would only wake the app.
_MOUSE_ON, _MOUSE_OFF = "\x1b[?1000h\x1b[?1002h\x1b[?1006h", "\x1b[?1006l\x1b[?1002l\x1b[?1000l"
# xterm's modifyOtherKeys, which tmux speaks, and the kitty protocol for chords alone: text stays
# plain text, which every input method can produce.
_KEYS_ON, _KEYS_OFF = "\x1b[>4;1m\x1b[>5u", "\x1b[<u\x1b[>4m"
_ASK_ABOUT_SYNC = "\x1b[?2026$p"
# The background's colour, and word of each switch between light and dark.
_ASK_ABOUT_BACKGROUND, _SCHEMES_ON, _SCHEMES_OFF = "\x1b]11;?\x07", "\x1b[?2031h", "\x1b[?2031l"
_MOST_BACKLOG = 64_000  # bytes; past this, nothing is drawn until the terminal has caught up


class TillerDriver(FramedDriver):
    """It leaves the terminal to the early prompt until `take_over`."""

    def __init__(
        self,
        app: App[Any],
        *,
        debug: bool = False,
        mouse: bool = True,
        size: tuple[int, int] | None = None,
    ) -> None:
        super().__init__(app, debug=debug, mouse=mouse, size=size)
        self._output = Writer(1 if os.isatty(1) else 2)
        self._held_back: asyncio.Task[None] | None = None
        self._unwritten: list[str] = []
        self._decoder = Decoder(_escape_wait())
        self._reader: Reader | None = None
        self._shell_modes: modes.Modes | None = None
        self._on_screen = self._taken_over = False
        self._title = ""
        self._handlers: dict[int, Any] = {}

    @property
    def can_suspend(self) -> bool:
        return True

    def take_over(self, early: EarlyPrompt, drawn: Frames | None) -> bool:
        """Whether there were early keys. The first frame waits for them, so that no text blinks."""

        def reveal() -> None:
            if self._on_screen:
                self.frames = self.frames or drawn or Frames()
                self._app.refresh()

        self._taken_over, self._shell_modes = True, early.shell_modes
        for data, arrived_at in (chunks := early.hand_over()):
            self._on_input(b"", arrived_at)
            self._on_input(data, arrived_at)
        self._loop.call_soon(self._app.call_later, self._app.call_after_refresh, reveal)
        self._switch_on()
        return bool(chunks)

    def redraw(self) -> None:
        """Send every row again."""
        self.frames = self.frames and Frames()
        self._app.refresh(layout=True)

    def set_mouse(self, on: bool) -> None:
        """Off leaves selection and scrolling to the terminal."""
        self._mouse = on
        self.write(_MOUSE_ON if on else _MOUSE_OFF)

    def set_title(self, text: str) -> None:
        if (title := one_line(text, 120)) != self._title:
            self._title = title
            self._write_title()

    def notify(self, text: str) -> None:
        """A desktop notification where the terminal is known to have them, else the bell."""
        self.write(_notification(one_line(text, 200)))

    def suspend_process(self) -> None:
        """Stop as a shell job does, and come back on `fg`. Without job control, do nothing."""
        was_on_screen = self._on_screen
        self._leave()
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(0, signal.SIGTSTP)  # the whole job, or a wrapper would keep the shell waiting
        signal.signal(signal.SIGTSTP, handler)
        if was_on_screen:
            self._enter()
            self._app.refresh(layout=True)

    def write(self, data: str) -> None:
        if self._on_screen:  # the session goes on while another program has the terminal
            if not self._unwritten:
                self._loop.call_soon(self.flush)
            self._unwritten.append(data)

    def flush(self) -> None:
        if not self._unwritten:
            return
        if self._output.backlog > _MOST_BACKLOG and not self._held_back:
            self._held_back = self._loop.create_task(self._wait_for_terminal())
        self._output.write("".join(self._unwritten))
        self._unwritten.clear()

    def start_application_mode(self) -> None:
        for number in (*modes.EXIT_SIGNALS, signal.SIGWINCH, signal.SIGTSTP):
            self._handlers[number] = signal.getsignal(number)
            self._loop.add_signal_handler(number, self._on_signal, number)
        self._report_size()

    def stop_application_mode(self) -> None:
        while self._handlers:
            number, handler = self._handlers.popitem()
            self._loop.remove_signal_handler(number)
            signal.signal(number, handler)
        self._leave()  # last, so that a signal can end the wait for a stalled terminal

    def suspend_application_mode(self) -> None:
        self._leave()

    def resume_application_mode(self) -> None:
        if self._handlers:
            self._enter()

    def disable_input(self) -> None:
        if self._reader:
            self._reader.stop()
            self._reader = None

    def send_message(self, message: Message) -> None:
        self._loop.call_soon_threadsafe(self._app.post_message, message)

    def _enter(self) -> None:
        self._shell_modes, self.frames = modes.shell_modes(), Frames()
        self._switch_on(modes.ENTER)

    def _switch_on(self, screen: str = "") -> None:
        if self._shell_modes:
            modes.set_modes(modes.raw(self._shell_modes, signals=False))
        self._on_screen = True
        self.write(screen)
        self.write(_ENTER if constants.DISABLE_KITTY_KEY else _ENTER + _KEYS_ON)
        self.set_mouse(self._mouse)
        self._write_title()
        if os.environ.get("TERM_PROGRAM") != "Apple_Terminal":  # which would print the "p"
            self.write(_ASK_ABOUT_SYNC)
        self.write(_SCHEMES_ON + _ASK_ABOUT_BACKGROUND)
        self.flush()
        self._report_size()
        self._reader = Reader(modes.STDIN, self._on_input, self._on_hang_up)

    def _leave(self) -> None:
        if not self._on_screen:
            return
        self.write(_MOUSE_OFF + ("" if constants.DISABLE_KITTY_KEY else _KEYS_OFF))
        if self._title:
            self.write("\x1b]2;\x07")  # for terminals that cannot restore the saved one
        self.write(_SCHEMES_OFF + _LEAVE)
        self.flush()
        self._output.drained().result()
        self._on_screen, self.frames = False, None
        self.disable_input()
        if self._shell_modes:
            modes.discard_input()
            modes.set_modes(self._shell_modes)

    async def _wait_for_terminal(self) -> None:
        with self._app.batch_update():
            await asyncio.wrap_future(self._output.drained())
        self._held_back = None
        self._app.refresh(layout=True)

    def _write_title(self) -> None:
        if self._title:
            self.write(f"\x1b]2;{self._title}\x07")

    def _report_size(self) -> None:
        with suppress(OSError):
            size = Size(*modes.size(self._output.fileno()))
            self.send_message(events.Resize(size, size))

    def _on_input(self, data: bytes, arrived_at: float) -> float | None:
        for message in self._decoder.feed(data, arrived_at):
            if isinstance(message, SchemeChanged):
                self._loop.call_soon_threadsafe(self.write, _ASK_ABOUT_BACKGROUND)
            else:
                self.process_message(message)
        return self._decoder.deadline

    def _on_hang_up(self) -> None:
        self._loop.call_soon_threadsafe(self._on_signal, signal.SIGHUP)

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGWINCH:
            self.frames = self.frames and Frames()  # It may have come back to the size that it had.
            self._report_size()
            self._app.refresh()
        elif number == signal.SIGTSTP:
            self.suspend_process()
        # Off the screen, a Ctrl+C is meant for the editor that has it.
        elif self._on_screen or not self._taken_over or number != signal.SIGINT:
            self._app.exit(return_code=128 + number)


def driver_of(app: App[Any]) -> TillerDriver | None:
    """The app's driver, or None if it runs without a terminal."""
    return driver if isinstance(driver := running_driver(app), TillerDriver) else None


def _escape_wait() -> float:
    """How long a lone Esc byte may still turn out to start a sequence."""
    if (milliseconds := os.environ.get("ESCDELAY", "")).isdecimal():
        return int(milliseconds) / 1000
    return 0.06 if "SSH_CONNECTION" in os.environ or "SSH_TTY" in os.environ else 0.01


def _notification(text: str) -> str:
    terminal = f"{os.environ.get('TERM_PROGRAM')} {os.environ.get('TERM')}".lower()
    if "TMUX" not in os.environ:  # tmux drops these, but passes a bell on
        if any(name in terminal for name in ("iterm", "wezterm", "ghostty", "kitty")):
            return f"\x1b]9;Tiller: {text}\x07"  # a leading number would be read as a command
        if any(name in terminal for name in ("foot", "rxvt")):
            return f"\x1b]777;notify;Tiller;{text}\x07"
    return "\x07"
