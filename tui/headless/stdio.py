"""The standard streams of a front end that a program drives."""

import asyncio
import os
import select
import sys

from engine.protocol import events as ev
from engine.protocol import stream
from engine.surrogates import encode_json
from tui.plaintext import printable, retry_note


async def read_stdin(size: int = 2**16) -> bytes:
    """Empty at its end. A plain file, which asyncio cannot wait on, is always ready."""
    loop = asyncio.get_running_loop()
    try:
        while not select.select([0], [], [], 0)[0]:
            loop.add_reader(0, (ready := asyncio.Event()).set)
            try:
                await ready.wait()
            finally:
                loop.remove_reader(0)
        return os.read(0, size)
    except OSError:
        return b""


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
            warn(retry_note(attempt, of, delay, reason))
        case ev.LoaderProgress(progress) if progress.text and not progress.done:
            warn(progress.text)
        case ev.Lagged(dropped):
            warn(f"{dropped} events came too fast to show. The session's log has what happened.")
