"""What a client needs of its way to a session, and how an answer is matched with its command."""

from collections.abc import AsyncIterator
from typing import Protocol

from engine.protocol import events as ev
from engine.protocol.commands import Command

CommandId = int | str


class Link(Protocol):
    """Commands in and events out: to an actor in this process, or through a socket."""

    def send(self, command: Command) -> None: ...

    def __aiter__(self) -> AsyncIterator[ev.Envelope]: ...


def answered_id(event: ev.Event, client: int) -> CommandId | None:
    """The id of the command that this event answers, unless it is for another client."""
    match event:
        case ev.QueryResult() | ev.Refusal() if event.client in (client, 0):
            return event.id
        case ev.CommandDone() | ev.Resumed():
            return event.id
        case ev.SettingChanged(applied):
            return applied.id
    return None
