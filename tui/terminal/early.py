"""The prompt until the app is up. Standard library only, since it comes before all that is slow.

It echoes plain typing and keeps every byte. The app then gets those as if they had just arrived.
"""

import codecs
import os
import re
import signal
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from engine import paths
from tui.terminal import modes
from tui.terminal.bursts import BURST_GAP
from tui.terminal.reader import Reader

ROWS = 5  # below the transcript: the activity, the prompt between two rules, and the status
_STYLES = re.compile(r"((?:\x1b\[[\d;]*m)?)\n" * 3)


class EarlyPrompt:
    """A context. Ctrl+C still exits in it, and the terminal is left as it was found."""

    def __init__(self, *, echoes: bool = True) -> None:
        self.shell_modes = termios.tcgetattr(modes.STDIN)
        self.size = modes.size(1)
        self.signalled = 0  # to exit, since `defer_signals`
        self.line_taken = self._deferring = False
        self._echoing = echoes  # until a key comes that only the app understands
        self._text, self._exact = "", True
        self._decode = codecs.getincrementaldecoder("utf-8")("ignore").decode
        self._chunks: list[tuple[bytes, float]] = []
        self._entering = False
        self._line_chunks = 0  # that hold a whole line and its Enter
        self._on_line: Callable[[str], bool] | None = None
        self._lock = threading.RLock()
        self._plain, self._rule, self._sign = _remembered_styles()

    def __enter__(self) -> Self:
        self._handlers = {each: signal.signal(each, self._on_signal) for each in modes.EXIT_SIGNALS}
        self._on_screen = True
        modes.set_modes(modes.raw(self.shell_modes, signals=True))
        columns, rows = self.size
        rule = f"{self._rule}{'─' * columns}"
        self.write(f"{modes.ENTER}{self._plain}\x1b[2J")
        if rows > ROWS:
            self.write(f"\x1b[{rows - 3}H{rule}\x1b[{rows - 1}H{rule}{self._prompt()}")
        self._reader: Reader | None = Reader(modes.STDIN, self._on_input)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_reading()
        self._restore()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def write(self, text: str) -> None:
        data = memoryview(text.encode(errors="replace"))
        with self._lock, suppress(OSError):  # The app finds out that the terminal has gone.
            while data:
                data = data[os.write(1, data) :]

    def defer_signals(self) -> None:
        """A session is running, which the app must see to. A second signal does not wait."""
        self._deferring = True

    def offer_line(self, take: Callable[[str], bool]) -> None:
        """`take` gets the first line, if it is entered here. If it says no, the app gets it."""
        with self._lock:
            self._on_line = take
            self._offer()

    def hand_over(self) -> list[tuple[bytes, float]]:
        """Each chunk that has arrived, and when. The screen is the caller's from here on."""
        self._stop_reading()
        chunks, self._chunks = self._chunks, []
        self._on_screen = self._deferring = False
        return chunks

    @property
    def unclaimed(self) -> str:
        return b"".join(data for data, _ in self._chunks).decode(errors="ignore")

    def _stop_reading(self) -> None:
        if self._reader:
            self._reader.stop()
            self._reader = None

    def _restore(self) -> None:
        if self._on_screen:
            self.write(modes.LEAVE)
        modes.set_modes(self.shell_modes)

    def _on_signal(self, number: int, _frame: object) -> None:
        if self._deferring and (not self.signalled or number == signal.SIGHUP):
            self.signalled = number
            return
        # Not an exception: one raised while a C extension is being imported can crash Python.
        self._restore()
        os._exit(128 + number)

    def _on_input(self, data: bytes, arrived_at: float) -> float | None:
        with self._lock:
            # An Enter with more right behind it is part of a paste.
            if self._entering and not data:
                self._line_chunks = len(self._chunks)
                self._offer()
            self._entering = False
            if data:
                self._chunks.append((data, arrived_at))
                self._echo(self._decode(data))
            return arrived_at + BURST_GAP if self._entering else None

    def _offer(self) -> None:
        if self._line_chunks and self._on_line and self._on_line(self._text):
            del self._chunks[: self._line_chunks]
            self._line_chunks, self.line_taken = 0, True

    def _echo(self, keys: str) -> None:
        if not self._echoing or self.size[1] <= ROWS:
            return
        for number, key in enumerate(keys, 1):
            if key == "\x7f":
                self._exact &= self._text[-2:].isascii()  # The editor knows what belongs together.
                self._text = self._text[:-1]
            elif key.isprintable() and _most_cells(self._text + key) < self.size[0] - 4:
                self._text += key
            else:
                self._echoing = False
                self._entering = key == "\r" and number == len(keys) and self._exact
                break
        self.write(self._prompt())

    def _prompt(self) -> str:
        row = f"\x1b[{self.size[1] - 2}H{self._sign} ❯ {self._plain}{self._text}"
        return f"{row}\x1b[7m \x1b[27m\x1b[K\x1b[m"


def _most_cells(text: str) -> int:
    return 2 * len(text) - len(text.encode("ascii", "ignore"))


def remember_styles(plain: str, rule: str, sign: str) -> None:
    """For the next start, which cannot wait for the theme to be read."""
    if (plain, rule, sign) != _remembered_styles():
        with suppress(OSError):
            paths.write_private(_styles_file(), f"{plain}\n{rule}\n{sign}\n".encode())


def _remembered_styles() -> tuple[str, ...]:
    with suppress(OSError, ValueError):
        if found := _STYLES.fullmatch(_styles_file().read_text()):
            return found.groups()
    return "", "", ""


def _styles_file() -> Path:
    kind = (os.environ.get(name, "") for name in ("TERM", "COLORTERM", "NO_COLOR"))
    return paths.cache_dir() / "prompt" / re.sub(r"\W", "-", "-".join(kind))[:80]
