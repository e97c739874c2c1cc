"""The commands of the loop RPC, and reading them from stdin."""

import asyncio
import codecs
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress

from engine.protocol.base import Data

MAX_LINE_BYTES = 10_000_000


class BaseCommand(Data, tag_field="type", kw_only=True):
    id: str | None = None


class Prompt(BaseCommand, tag="prompt"):
    prompt: str
    backend: str | None = None
    max_iterations: int | None = None


class Guidance(BaseCommand, tag="guidance"):
    message: str


class Steer(BaseCommand, tag="steer"):
    message: str


class FollowUp(BaseCommand, tag="follow_up"):
    message: str


class Abort(BaseCommand, tag="abort"):
    reason: str | None = None


class GetState(BaseCommand, tag="get_state"):
    pass


class GetIterations(BaseCommand, tag="get_iterations"):
    include_content: bool = False


class SetHat(BaseCommand, tag="set_hat"):
    hat: str


class UiResponse(BaseCommand, tag="extension_ui_response"):
    request_id: str
    response: object


Command = (
    Prompt | Guidance | Steer | FollowUp | Abort | GetState | GetIterations | SetHat | UiResponse
)


async def stdin_lines() -> AsyncIterator[bytes]:
    """Without the blank ones. One that is too long is cut just past the limit."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes](maxsize=1)

    # A thread, because stdin may be a file. Its own reader, so that exiting waits for no lock.
    def read() -> None:
        def put(line: bytes) -> None:
            asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()

        with suppress(RuntimeError, CancelledError):  # The loop has ended.
            with suppress(OSError), open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
                while line := stdin.readline(MAX_LINE_BYTES + 1):
                    put(line)
                    while line and not line.endswith(b"\n"):
                        line = stdin.readline(MAX_LINE_BYTES)
            put(b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        if (line := line.removeprefix(codecs.BOM_UTF8)).strip():
            yield line
