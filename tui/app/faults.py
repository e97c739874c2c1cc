"""A fault in the interface is reported, and the session goes on."""

import traceback
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from textual.message import Message
from textual.message_pump import MessagePump

from engine.errors import TillerError
from engine.faults import explain

if TYPE_CHECKING:
    from tui.app.chat import ChatApp

_dispatch = MessagePump._dispatch_message


async def _dispatch_and_survive(self: MessagePump, message: Message) -> None:
    # Textual stops a widget's message loop at its first exception, and has no hook against that.
    try:
        await _dispatch(self, message)
    except Exception as error:
        self.app._handle_exception(error)


class Faults:
    def __init__(self, app: "ChatApp") -> None:
        self.containing = False
        self.seen: dict[str, Exception] = {}  # by where they were raised
        self._app = app

    def contain(self) -> None:
        """Until this is called a fault is fatal, as there is no screen to report it on."""
        self.containing = True
        MessagePump._dispatch_message = _dispatch_and_survive  # type: ignore[method-assign]

    async def guard(self, job: Callable[[], Awaitable[object]]) -> None:
        try:
            await job()
        except Exception as error:
            self.report(error)

    def report(self, error: Exception) -> None:
        if isinstance(error, TillerError):
            return self._app.frontend.say(str(error), "error")
        # Once each: showing a fault in drawing may well raise it again.
        place = "".join(traceback.format_tb(error.__traceback__)[-1:])
        if place not in self.seen:
            self.seen[place] = error
            self._app.frontend.say(f"{explain(error)} The session goes on.", "error")
