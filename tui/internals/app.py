"""An app that outlives its widgets' faults."""

import asyncio
from collections.abc import Callable
from typing import Any

from textual.app import App
from textual.driver import Driver
from textual.message import Message
from textual.message_pump import MessagePump

_dispatch = MessagePump._dispatch_message


async def _dispatch_and_survive(self: MessagePump, message: Message) -> None:
    # Textual stops a widget's message loop at its first exception, and has no hook against that.
    try:
        await _dispatch(self, message)
    except Exception as error:
        self.app._handle_exception(error)


class SturdyApp(App[Any], inherit_bindings=False):
    def __init__(self, driver_class: type[Driver] | None = None) -> None:
        super().__init__(driver_class=driver_class)
        self._disable_notifications = self._disable_tooltips = True  # two widgets less to mount
        self._report_fault: Callable[[Exception], None] | None = None

    def on_load(self) -> None:
        # From Python 3.12, Textual starts tasks eagerly. That would reorder the engine's work,
        # and 3.13.0 cannot open a connection that way.
        asyncio.get_running_loop().set_task_factory(None)

    def contain_faults(self, report: Callable[[Exception], None]) -> None:
        """Until this is called a fault is fatal, as there is no screen to report it on."""
        self._report_fault = report
        MessagePump._dispatch_message = _dispatch_and_survive  # type: ignore[method-assign]

    def _handle_exception(self, error: Exception) -> None:
        (self._report_fault or super()._handle_exception)(error)


def running_driver(app: App[Any]) -> Driver | None:
    return app._driver
