"""An app that outlives its widgets' faults, and sends the terminal only what changes."""

import asyncio
from collections.abc import Callable
from typing import Any

from rich.console import RenderableType
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.app import App
from textual.driver import Driver
from textual.message import Message
from textual.message_pump import MessagePump
from textual.screen import Screen
from textual.timer import Timer

from tui.internals.updates import Difference
from tui.terminal.frames import Frames

_dispatch = MessagePump._dispatch_message


async def _dispatch_and_survive(self: MessagePump, message: Message) -> None:
    # Textual stops a widget's message loop at its first exception, and has no hook against that.
    try:
        await _dispatch(self, message)
    except Exception as error:
        self.app._handle_exception(error)


class FramedDriver(Driver):
    frames: Frames | None = None  # what the terminal shows. None while nothing may be drawn.


class SturdyApp(App[Any], inherit_bindings=False):
    def __init__(self, driver_class: type[Driver] | None = None) -> None:
        super().__init__(driver_class=driver_class)
        self._disable_notifications = self._disable_tooltips = True  # two widgets less to mount
        self._report_fault: Callable[[Exception], None] | None = None

    async def _process_messages(self, *args: Any, **kwargs: Any) -> None:
        # From Python 3.12, Textual starts tasks eagerly. That would reorder the engine's work,
        # and 3.13.0 cannot open a connection that way.
        asyncio.get_running_loop().set_task_factory(None)
        await super()._process_messages(*args, **kwargs)

    def set_timer(self, *args: Any, **kwargs: Any) -> Timer:
        # On a busy machine a short timer can be late before it starts, and Textual then drops it.
        # If that one was a resize's, no later resize would be heeded either.
        timer = super().set_timer(*args, **kwargs)
        timer._skip = False
        return timer

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        driver = self._driver
        if isinstance(driver, FramedDriver) and isinstance(renderable, ChopsUpdate | LayoutUpdate):
            renderable = Difference(renderable, driver.frames) if driver.frames else None
        super()._display(screen, renderable)

    def contain_faults(self, report: Callable[[Exception], None]) -> None:
        """Until this is called a fault is fatal, as there is no screen to report it on."""
        self._report_fault = report
        MessagePump._dispatch_message = _dispatch_and_survive  # type: ignore[method-assign]

    def _handle_exception(self, error: Exception) -> None:
        (self._report_fault or super()._handle_exception)(error)


def running_driver(app: App[Any]) -> Driver | None:
    return app._driver
