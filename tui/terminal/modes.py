"""Terminal modes. Standard library only, since this runs before Textual is imported."""

import os
import signal
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from tui.terminal.reader import Reader

STDIN = 0
EXIT_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_IFLAG, _LFLAG, _CC = 0, 3, 6

Modes = list[Any]


class _Early:
    """What was typed, and when, before the app could read it."""

    def __init__(self, original: Modes) -> None:
        self.original = original
        self._typed: list[tuple[bytes, float]] = []
        self._reader: Reader | None = Reader(STDIN, lambda *chunk: self._typed.append(chunk))

    def take(self) -> list[tuple[bytes, float]]:
        if self._reader:
            self._reader.stop()
        typed, self._typed, self._reader = self._typed, [], None
        return typed


_early: _Early | None = None


@contextmanager
def early_raw_mode() -> Iterator[None]:
    """Keep early typing from echoing and Enter from turning into Ctrl+J. Ctrl+C still exits.

    From here on the terminal's input belongs to `TillerDriver`.
    """
    global _early
    os.environ.setdefault("TEXTUAL_FPS", "240")  # every repaint waits for this timer
    if (original := shell_modes()) is None:
        yield
        return

    def leave(number: int, _frame: object) -> NoReturn:
        # Not an exception: one raised while a C extension is being imported can crash Python.
        set_modes(original)
        os._exit(128 + number)

    handlers = {number: signal.signal(number, leave) for number in EXIT_SIGNALS}
    try:
        set_modes(raw(original, signals=True))
        _early = _Early(original)
        yield
    finally:
        set_modes(original)
        take_early_input()
        _early = None
        for number, handler in handlers.items():
            signal.signal(number, handler)


def take_early_input() -> list[tuple[bytes, float]]:
    """Stop reading ahead, and return each chunk with the time at which it arrived."""
    return _early.take() if _early else []


def shell_modes() -> Modes | None:
    """The modes to hand the terminal back in. None if the input is no terminal."""
    if _early:
        return _early.original
    return termios.tcgetattr(STDIN) if os.isatty(STDIN) else None


def raw(modes: Modes, *, signals: bool) -> Modes:
    changed: Modes = [*modes[:_CC], list(modes[_CC])]
    changed[_IFLAG] &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR | termios.IXON)
    changed[_LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN)
    if not signals:
        changed[_LFLAG] &= ~termios.ISIG
    changed[_CC][termios.VMIN], changed[_CC][termios.VTIME] = 1, 0
    return changed


def set_modes(modes: Modes) -> None:
    with suppress(termios.error):  # the terminal may be gone
        termios.tcsetattr(STDIN, termios.TCSANOW, modes)


def discard_input() -> None:
    """Drop unread mouse and focus reports, which the shell would print."""
    with suppress(termios.error):
        termios.tcflush(STDIN, termios.TCIFLUSH)
