from collections.abc import AsyncIterator
from typing import Protocol

from engine.protocol.commands import Command
from engine.protocol.events import Envelope


class Link(Protocol):
    """All that a front end holds of a session."""

    async def run(self) -> None:
        """Keep the session going until it ends. A front end runs this in the background."""

    def send(self, command: Command) -> None:
        """Never waits."""

    def __aiter__(self) -> AsyncIterator[Envelope]:
        """Events, from `attached` to `ended`."""
