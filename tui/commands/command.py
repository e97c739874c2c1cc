"""What a slash command is."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from tui.commands.frontend import Frontend

Run = Callable[[Frontend, str], Awaitable[None] | None]


@dataclass(frozen=True)
class SlashCommand:
    usage: str  # the name, then its argument; brackets if that can be left out
    summary: str
    run: Run | None = None  # without one, the session answers it
    mid_turn: Literal["works", "waits", "refused"] = "works"
    aliases: tuple[str, ...] = ()
    values: Callable[[], Iterable[str]] | None = None  # to complete, if `usage` does not list them
    takes_prompt: bool = False  # the argument can attach files, so `run` gets it as written

    @property
    def name(self) -> str:
        return self.usage.partition(" ")[0]

    @property
    def argument(self) -> str:
        return self.usage.partition(" ")[2]

    @property
    def needs_argument(self) -> bool:
        return self.argument[:1] not in ("", "[")

    @property
    def completions(self) -> Iterable[str]:
        return self.values() if self.values else re.findall("[a-z]+", self.argument)
