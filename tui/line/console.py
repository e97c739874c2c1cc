"""What line mode needs of its input and output, be they a terminal or pipes."""

import sys
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from tui.terminal.writer import Writer

OUTPUT = Writer(1, sys.stdout.encoding)


class Console(Protocol):
    dumb: bool  # the output takes no escape sequences

    @property
    def draft(self) -> str:
        """The message that is being written."""

    def write(self, text: str) -> None:
        """Print whole lines above the prompt, without any escape sequences that they hold."""

    def give_back(self, text: str) -> None:
        """Put text in the prompt, keeping what is there."""

    def set_draft(self, text: str) -> None: ...

    async def read(
        self, label: str, *, message: str = "", secret: bool = False, unprompted: bool = False
    ) -> str | None:
        """One answer, or None if the user backs out. An `unprompted` one lets typing finish.

        A `message` is there to be edited, and is returned as written, like the draft.
        """

    def handed_over(self) -> AbstractAsyncContextManager[None]:
        """Lend the terminal to another program."""
