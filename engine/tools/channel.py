"""Tiller's end of a command's pipe or terminal."""

import asyncio
import fcntl
import os
import re
import struct
import sys
import termios
from collections.abc import Callable

from engine.process.piped import DRAIN_SECONDS, set_within

LINE_BYTES = 1023 if sys.platform == "darwin" else 4095
_LINE_END = re.compile(rb"[\r\n\x03\x04\x15]")  # Enter, or Ctrl with C, D or U


def open_ends(size: tuple[int, int] | None) -> tuple[int, int]:
    """Tiller's and the command's. With a size, in rows and columns, they are a terminal's."""
    near_end, far_end = os.openpty() if size else os.pipe()
    if size:
        fcntl.ioctl(far_end, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
        os.set_blocking(near_end, False)
    return near_end, far_end


class Channel:
    """It is read to its end, so that no background child blocks on it."""

    def __init__(self, sink: Callable[[bytes], None], near_end: int) -> None:
        self.sink, self.near_end = sink, near_end
        self.closed = asyncio.Event()
        self._unsent = b""
        self._open_line = b""  # typed, with no Enter yet
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self.near_end, self._read)

    def send(self, data: bytes) -> None:
        """Type into the terminal, as fast as the program takes it."""
        if not self.closed.is_set():
            self._unsent += data
            lines = _LINE_END.split(self._open_line + data)
            self._open_line = lines[-1] if self._reads_lines() else b""
            self._loop.add_writer(self.near_end, self._write)

    def would_cut(self, data: bytes) -> bool:
        """Unless the program reads key by key, the terminal drops the end of a long line."""
        longest = max(map(len, _LINE_END.split(self._open_line + data)))
        return longest > LINE_BYTES and not self.closed.is_set() and self._reads_lines()

    def _reads_lines(self) -> bool:
        return bool(termios.tcgetattr(self.near_end)[3] & termios.ICANON)

    async def drain(self) -> None:
        await set_within(self.closed, DRAIN_SECONDS)

    def close(self) -> None:
        if not self.closed.is_set():
            self._loop.remove_reader(self.near_end)
            self._loop.remove_writer(self.near_end)
            os.close(self.near_end)
            self.closed.set()

    def _read(self) -> None:
        try:
            data = os.read(self.near_end, 1 << 16)
        except BlockingIOError:
            return
        except OSError:  # how a terminal ends on Linux
            data = b""
        if data:
            self.sink(data)
        else:
            self.close()

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self.near_end, self._unsent) :]
        except BlockingIOError:
            return
        except OSError:
            self._unsent = b""
        if not self._unsent:
            self._loop.remove_writer(self.near_end)
