"""Input that is no terminal: each line is a message, or the answer to what was just asked."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress

from engine.errors import TillerError
from engine.prompt.marks import plain
from tui.line.console import OUTPUT
from tui.plaintext import printable

STDIN = 0


class PipeConsole:
    def __init__(self) -> None:
        self.dumb = True
        self.draft = ""
        self._lines: asyncio.Queue[str | None] = asyncio.Queue(1)
        self._over = False
        loop = asyncio.get_running_loop()
        # A daemon, since a read from a pipe that stays open cannot be cancelled.
        threading.Thread(target=self._pump, args=(loop,), daemon=True).start()

    def write(self, text: str) -> None:
        OUTPUT.write(f"{printable(text)}\n")

    def set_draft(self, text: str) -> None:
        self.draft = ""
        self.give_back(text)

    def give_back(self, text: str) -> None:
        self.draft = "\n".join(filter(None, (text, self.draft)))
        self.write(f"Not sent, and kept as the draft: {plain(text)}")

    async def next_line(self) -> str | None:
        """None once the input is over."""
        line = None if self._over else await self._lines.get()
        self._over = line is None
        return line

    async def read(
        self,
        label: str,
        *,
        text: str = "",
        secret: bool = False,
        unprompted: bool = False,
        message: bool = False,
    ) -> str | None:
        self.write(label.rstrip())
        return await self.next_line()

    @asynccontextmanager
    async def handed_over(self) -> AsyncIterator[None]:
        raise TillerError("An editor needs a terminal, and the input here is not one.")
        yield

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        def put(line: str | None) -> None:
            asyncio.run_coroutine_threadsafe(self._lines.put(line), loop).result()

        with suppress(RuntimeError, CancelledError):  # the chat ended before the input did
            with (
                suppress(OSError),
                open(STDIN, encoding="utf-8-sig", errors="replace", closefd=False) as lines,
            ):
                for line in lines:
                    put(line.removesuffix("\n"))
            put(None)
