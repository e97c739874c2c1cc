"""A fault in the interface is reported, and the session goes on."""

import traceback
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from engine.errors import TillerError
from engine.faults import explain

if TYPE_CHECKING:
    from tui.app.chat import ChatApp


class Faults:
    def __init__(self, app: "ChatApp") -> None:
        self.seen: dict[str, Exception] = {}  # by where they were raised
        self._app = app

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
