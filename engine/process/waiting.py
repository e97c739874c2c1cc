"""Waiting for processes that are not this one's children."""

import asyncio
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from engine.process import reaper

LOST = 256  # in place of an exit status that nobody was there to collect
_POLL_SECONDS = 0.5


def wait_gone(pid: int) -> None:
    """Blocking."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError), open(os.pidfd_open(pid), "rb") as process:
            ending = select.poll()
            ending.register(process)
            ending.poll()
    while reaper.is_running(pid):
        time.sleep(_POLL_SECONDS)


async def in_own_thread(wait: Callable[[], object]) -> None:
    """Long waits must not use up the pool that the log writes through, nor hold up an exit."""
    loop, over = asyncio.get_running_loop(), asyncio.Event()

    def run() -> None:
        wait()
        with suppress(RuntimeError):  # a job may outlive the loop
            loop.call_soon_threadsafe(over.set)

    threading.Thread(target=run, daemon=True).start()
    await over.wait()


class Reported:
    """As much of `Popen` as a command needs, for a process whose parent reports its end.

    The report is `STATUS ALONE`, on the socket `line`. It is only peeked at, so that it is still
    there for another process that has been given the socket.
    """

    def __init__(
        self, pid: int, line: socket.socket | None, fallback: int = -signal.SIGKILL
    ) -> None:
        """`fallback` is the status if no report comes. Without a line, it has exited with that."""
        self.pid, self._line, self._fallback = pid, line, fallback
        self._closing = threading.Lock()
        self.returncode = None if line else fallback
        self.left_nothing = False

    def wait(self) -> None:
        if not (line := self._line):
            return
        report = b""
        with suppress(OSError):
            line.settimeout(None)
            report = line.recv(32, socket.MSG_PEEK)
        try:
            status, alone = map(int, report.split())
        except ValueError:  # Its parent has gone, as after `pkill python`.
            status, alone = self._outlast(), False
        else:
            wait_gone(self.pid)  # A shell reports for itself, just before it exits.
        with self._closing, line:
            self.left_nothing, self.returncode = bool(alone), status

    def copy_of_line(self) -> int | None:
        """None once `returncode` is known."""
        with self._closing:
            return os.dup(self._line.fileno()) if self._line and self.returncode is None else None

    def _outlast(self) -> int:
        wait_gone(self.pid)
        with suppress(ChildProcessError):  # A host that has reloaded is still the parent.
            if (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
                return os.waitstatus_to_exitcode(ended[1])
        return self._fallback
