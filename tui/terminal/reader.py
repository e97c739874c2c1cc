"""Reads the terminal in a thread, so that arrival times stay true however busy the app is."""

import os
import select
import threading
import time
from collections.abc import Callable


class Reader:
    """Calls `on_input(data, arrived_at)` from its thread, and sleeps in between.

    `on_input` may return a time at which to be called again, with no data, if nothing has come.
    """

    def __init__(
        self,
        fd: int,
        on_input: Callable[[bytes, float], float | None],
        on_hang_up: Callable[[], object] = lambda: None,
    ) -> None:
        self._fd, self._on_input, self._on_hang_up = fd, on_input, on_hang_up
        self._stopped, self._stopper = os.pipe()
        self._thread = threading.Thread(target=self._run, name="terminal-input", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        os.close(self._stopper)
        self._thread.join()
        os.close(self._stopped)

    def _run(self) -> None:
        deadline: float | None = time.monotonic()
        while True:
            timeout = None if deadline is None else max(0, deadline - time.monotonic())
            # Not poll or kqueue: on macOS they do not work with terminals.
            ready = select.select([self._fd, self._stopped], [], [], timeout)[0]
            now, data = time.monotonic(), b""
            if self._stopped in ready:
                return
            if ready and not (data := self._read()):
                self._on_hang_up()
                return
            deadline = self._on_input(data, now)

    def _read(self) -> bytes:
        try:
            return os.read(self._fd, 65536)
        except OSError:
            return b""
