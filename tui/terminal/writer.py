"""Writes to the terminal in a thread, so that one that stops reading stalls only its drawing."""

import io
import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress


class Writer(io.TextIOBase):
    def __init__(self, fd: int, encoding: str = "utf-8") -> None:
        self._fd, self._encoding = fd, encoding
        self._thread = ThreadPoolExecutor(1, "terminal-output")
        self._given = self._sent = 0

    @property
    def backlog(self) -> int:
        """The bytes that the terminal has yet to take."""
        return self._given - self._sent

    def fileno(self) -> int:
        return self._fd

    def write(self, text: str) -> int:
        data = text.encode(self._encoding, "replace")
        self._given += len(data)
        self._thread.submit(self._send, data)
        return len(text)

    def drained(self) -> Future[None]:
        """Done once all that has been written so far is out."""
        return self._thread.submit(lambda: None)

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        with suppress(OSError):  # the reader reports a terminal that has gone
            os.set_blocking(self._fd, True)  # a program that crashed may have left it otherwise
            while rest:
                rest = rest[os.write(self._fd, rest) :]
        self._sent += len(data)
