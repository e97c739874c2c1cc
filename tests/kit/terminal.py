"""Drive a program through a pseudo-terminal.

A reader thread only stamps and queues raw output. The screen is emulated later, on demand, and
`wait_for` returns the time at which the deciding bytes were read, however far behind pyte is.
All timestamps are time.monotonic().
"""

import contextlib
import fcntl
import os
import re
import termios
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

from kit.forking import adopt_orphans, forks
from kit.processes import ProcessTree
from kit.screen import Screen

COLUMNS, ROWS = 120, 40
KEYS = {
    "enter": "\r",
    "esc": "\x1b",
    "backspace": "\x7f",
    "tab": "\t",
    "ctrl+d": "\x04",
    "down": "\x1b[B",
}

# The shell outlives the program, to report its exit status and to adopt its daemons.
_SUPERVISOR = r"""
    exec 3>&2 2>/dev/null
    trap : INT
    (exec "$@" 2>&3 3>&-)
    printf '\033]exit;%d\007' $?
    exec sleep 86400
"""

_QUERY = re.compile(
    rb"\x1b(?:\[(?P<csi>\??6n|5n|>?0?c|>0?q|1[468]t|\?996n)|\[\?(?P<mode>\d+)\$p"
    rb"|\](?P<colour>1\d|4;\d+);\?(?:\x07|\x1b\\)|\]exit;(?P<exit>\d+)\x07)"
)
_ANSWERS = {
    "5n": "\x1b[0n",
    "c": "\x1b[?62;22c",
    ">c": "\x1b[>1;100;0c",
    ">q": "\x1bP>|kit(1)\x1b\\",
    "14t": f"\x1b[4;{ROWS * 16};{COLUMNS * 8}t",
    "16t": "\x1b[6;16;8t",
    "18t": f"\x1b[8;{ROWS};{COLUMNS}t",
    "?996n": "\x1b[?997;1n",
}
_KNOWN_MODES = (b"1004", b"2004", b"2026")  # focus events, bracketed paste, synchronised output


class Failure(Exception):
    """The program did not do what was expected of it."""


def _become_supervisor() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    adopt_orphans()


def _supervised(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path, terminal: int
) -> psutil.Process:
    if forks.can_start(argv, env):
        files = dict.fromkeys(range(3), terminal)
        return psutil.Process(forks.start(argv, env, cwd, files, supervised=True))
    return psutil.Popen(
        ["/bin/sh", "-c", _SUPERVISOR, "sh", *argv],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=cwd,
        env=env,
        start_new_session=True,
        preexec_fn=_become_supervisor,
    )


class Terminal:
    background = "1010/1010/1010"

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        self.bytes_written = 0
        self.raw_output = bytearray()
        self.exit_status: int | None = None
        self.exited_at = 0.0
        self._screen = Screen(COLUMNS, ROWS)
        self._rows = ROWS
        self._screen_lock = threading.Lock()
        self._backlog: deque[tuple[float, bytes]] = deque()
        self._output = threading.Event()
        self._closed = False

        self._fd, child = os.openpty()
        termios.tcsetwinsize(child, (ROWS, COLUMNS))
        modes = termios.tcgetattr(child)
        modes[3] &= ~termios.ECHO  # or the kernel's echo would pass for the program's
        termios.tcsetattr(child, termios.TCSANOW, modes)
        self.initial_modes = termios.tcgetattr(self._fd)
        env = {"TERM": "xterm-256color", "COLORTERM": "truecolor", **env}
        self._supervisor = _supervised(argv, env, cwd, child)
        self.spawned_at = self._shown_at = time.monotonic()
        os.close(child)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.tree = ProcessTree(self._supervisor.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        """kill -9 the program and everything it started. The last screen stays readable."""
        if self._closed:
            return
        self._closed = True
        self.tree.kill()
        self._supervisor.kill()
        self._supervisor.wait()
        self._reader.join(5)
        os.close(self._fd)

    def type(self, text: str | bytes) -> float:
        """Send text in one write and return the time."""
        data, now = text.encode() if isinstance(text, str) else text, time.monotonic()
        while data:
            data = data[os.write(self._fd, data) :]
        return now

    def key(self, name: str, times: int = 1) -> float:
        return self.type(KEYS[name] * times)

    def paste(self, text: str) -> float:
        return self.type(f"\x1b[200~{text}\x1b[201~")

    @property
    def raw_mode(self) -> bool:
        """Whether the program has started to read single keys."""
        return not termios.tcgetattr(self._fd)[3] & termios.ICANON

    @property
    def modes(self) -> list:
        return termios.tcgetattr(self._fd)

    @property
    def cursor(self) -> tuple[int, int]:
        """Row and column on the screen as replayed, counted from 1."""
        return self._screen.cursor

    @property
    def pid(self) -> int:
        """The program's own process. An adopted daemon has a lower pid once they wrap around."""
        children = psutil.Process(self._supervisor.pid).children()
        return min(children, key=psutil.Process.create_time).pid

    def resize(self, columns: int, rows: int) -> None:
        """Tell the program of a size no larger than the emulated screen."""
        termios.tcsetwinsize(self._fd, (rows, columns))
        self._rows = rows

    def text(self) -> str:
        """The screen now. Earlier screens are skipped, and lost to `wait_for`."""
        self._catch_up()
        return self.replayed()

    def replayed(self) -> str:
        """The screen as far as it has been replayed, such as the one `wait_for` stopped at."""
        with self._screen_lock:
            return "\n".join(self._screen.text.split("\n")[: self._rows])

    def poll(self, want: str | Callable[[str], bool], timeout: float) -> float | None:
        """Replay output until the screen matches; return when that output was read, or None."""
        deadline = time.monotonic() + timeout
        while True:
            self._output.clear()
            with self._screen_lock:
                text = self._screen.text
                if want in text if isinstance(want, str) else want(text):
                    return self._shown_at
                if self._backlog and self._backlog[0][0] <= deadline:
                    self._replay_one()
                    continue
            if self.exit_status is not None and not self._backlog:
                raise Failure(f"exited with status {self.exit_status}")
            if time.monotonic() >= deadline:
                return None
            self._output.wait(deadline - time.monotonic())

    def wait_for(self, want: str | Callable[[str], bool], timeout: float = 30) -> float:
        shown_at = self.poll(want, timeout)
        if shown_at is None:
            what = repr(want) if isinstance(want, str) else "the expected screen"
            raise Failure(f"{what} not shown in {timeout:g} s:\n{self.text().rstrip()}")
        return shown_at

    def wait_exit(self, timeout: float = 60) -> float:
        deadline = time.monotonic() + timeout
        while self.exit_status is None:
            if time.monotonic() > deadline:
                raise Failure(f"still running after {timeout:g} s:\n{self.text().rstrip()}")
            time.sleep(0.02)
        return self.exited_at

    def _replay_one(self) -> None:
        self._shown_at, data = self._backlog.popleft()
        self._screen.feed(data)

    def _catch_up(self) -> None:
        with self._screen_lock:
            for _ in range(len(self._backlog)):
                self._replay_one()

    def _read(self) -> None:
        tail = b""  # a query may straddle two reads
        with contextlib.suppress(OSError):
            while data := os.read(self._fd, 65536):
                now, queued = time.monotonic(), 0
                self.bytes_written += len(data)
                self.raw_output += data
                for query in _QUERY.finditer(tail + data):
                    if (end := query.end() - len(tail)) > 0:
                        self._backlog.append((now, data[queued:end]))
                        queued = end
                        self._answer(query, now)
                self._backlog.append((now, data[queued:]))
                tail = (tail + data)[-24:]
                self._output.set()

    def _answer(self, query: re.Match[bytes], now: float) -> None:
        if query["exit"]:
            self.exited_at, self.exit_status = now, int(query["exit"])
        elif query["mode"]:
            self.type(f"\x1b[?{int(query['mode'])};{2 if query['mode'] in _KNOWN_MODES else 0}$y")
        elif query["colour"]:
            rgb = self.background if query["colour"] == b"11" else "d0d0/d0d0/d0d0"
            self.type(f"\x1b]{query['colour'].decode()};rgb:{rgb}\x1b\\")
        elif query["csi"] in (b"6n", b"?6n"):
            self._catch_up()  # the one query whose answer needs the emulator
            row, column = self._screen.cursor
            self.type(f"\x1b[{query['csi'][:-2].decode()}{row};{column}R")
        else:
            self.type(_ANSWERS[query["csi"].decode().replace("0", "")])
