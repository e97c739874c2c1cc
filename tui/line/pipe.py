"""Input that is no terminal: each line is a message, or the answer to what was just asked."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from engine.errors import TillerError
from engine.process.lines import LineSplitter
from engine.prompt.marks import plain
from tui.headless.stdio import read_stdin
from tui.line.console import OUTPUT
from tui.plaintext import printable

STDIN = 0


class PipeConsole:
    def __init__(self) -> None:
        self.dumb = True
        self.draft = ""
        self._splitter = LineSplitter()
        self._lines: list[bytes | None] = []
        self._over = False

    async def next_line(self) -> str | None:
        """None once the input is over."""
        while not (self._lines or self._over):
            chunk = await read_stdin()
            self._over = not chunk
            self._lines = self._splitter.feed(chunk) if chunk else self._splitter.finish()
        return (self._lines.pop(0) or b"").decode(errors="replace") if self._lines else None

    def write(self, text: str) -> None:
        OUTPUT.write(f"{printable(text)}\n")

    def set_draft(self, text: str) -> None:
        self.draft = ""
        self.give_back(text)

    def give_back(self, text: str) -> None:
        self.draft = "\n".join(filter(None, (text, self.draft)))
        self.write(f"Not sent, and kept as the draft: {plain(text)}")

    async def read(
        self, label: str, *, message: str = "", secret: bool = False, unprompted: bool = False
    ) -> str | None:
        self.write(label.rstrip())
        return await self.next_line()

    @asynccontextmanager
    async def handed_over(self) -> AsyncIterator[None]:
        raise TillerError("An editor needs a terminal, and the input here is not one.")
        yield
