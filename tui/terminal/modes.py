"""Terminal modes. Standard library only, since this runs before Textual is imported."""

import os
import signal
import termios
from contextlib import suppress
from typing import Any

STDIN = 0
EXIT_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
# Alternate screen, no cursor, no line wrap, bracketed paste.
ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h"
LEAVE = "\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?1049l\x1b[?25h"
_IFLAG, _LFLAG, _CC = 0, 3, 6

Modes = list[Any]


def size(fd: int) -> tuple[int, int]:
    columns, rows = os.get_terminal_size(fd)
    return columns or 80, rows or 24


def shell_modes() -> Modes | None:
    """The modes to hand the terminal back in. None if the input is no terminal."""
    return termios.tcgetattr(STDIN) if os.isatty(STDIN) else None


def raw(modes: Modes, *, signals: bool) -> Modes:
    changed: Modes = [*modes[:_CC], list(modes[_CC])]
    changed[_IFLAG] &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR | termios.IXON)
    changed[_LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN)
    if signals:  # but not Ctrl+Z's, which only the app can come back from
        changed[_CC][termios.VSUSP] = os.fpathconf(STDIN, "PC_VDISABLE")
    else:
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
