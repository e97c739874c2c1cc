"""The standard streams of a front end that a program drives."""

import asyncio
import os
import select
import sys
import threading
from concurrent.futures import CancelledError

from engine.protocol import events as ev
from engine.protocol import stream
from engine.surrogates import encode_json
from tui.plaintext import printable

_READ_BYTES = 2**16


class Stdin:
    """A thread reads it, since asyncio cannot wait on a plain file."""

    def __init__(self) -> None:
        self._chunks: asyncio.Queue[bytes] = asyncio.Queue(1)
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._pump, args=(loop,), daemon=True).start()

    async def read(self, _: int = 0) -> bytes:
        return await self._chunks.get()

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        chunk = None
        while chunk != b"" and not loop.is_closed():
            try:
                chunk = os.read(0, _READ_BYTES)
            except BlockingIOError:
                select.select([0], [], [])
                continue
            except OSError:
                chunk = b""
            try:
                asyncio.run_coroutine_threadsafe(self._chunks.put(chunk), loop).result()
            except (RuntimeError, CancelledError):  # The session has ended.
                return


def write_stdout(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(1, rest) :]
        except BlockingIOError:  # Some parents hand out pipes that do not block.
            select.select([], [1], [])


def write_json(value: object) -> None:
    write_stdout(encode_json(value) + b"\n")


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def diagnose(event: ev.Event) -> None:
    """Say on stderr what a screen would show beside the conversation."""
    match event.event if isinstance(event, ev.Stream) else event:
        case ev.SystemNotice(text) | stream.Notice(text):
            warn(text)
        case stream.Retrying(attempt, of, delay, reason):
            warn(f"{reason} Retry {attempt} of {of} in {delay:.0f} s.")
        case ev.LoaderProgress(progress) if progress.text and not progress.done:
            warn(progress.text)
        case ev.Lagged(dropped):
            warn(f"{dropped} events came too fast to show. The session's log has what happened.")
