"""Painting without waiting for Textual's frame timer, and emptying what it caches to paint."""

import asyncio
from typing import Any

from textual._styles_cache import StylesCache
from textual.app import App
from textual.css.scalar import Scalar
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget


def paint_now(widget: Widget) -> None:
    """Send a widget's refreshed regions to the terminal, saving three message hops and a tick."""
    screen = widget.screen
    if widget._layout_required or screen._layout_required or widget.app._batch_count:
        return
    if screen is widget.app.screen and widget._repaint_required:
        widget._repaint_required = False
        screen._dirty_widgets.add(widget)
        screen._on_timer_update()


def paint_together(app: App[Any], seconds: float) -> None:
    """Nothing is drawn for that long, and then all that has changed, in one frame."""

    def end() -> None:
        app._end_batch()
        if app.screen_stack:
            app.screen.check_idle()

    app._begin_batch()
    asyncio.get_running_loop().call_later(seconds, end)


def forget_removed_widgets() -> None:
    """Textual memoises a method of each widget's row cache, and so keeps 1,024 of those alive."""
    StylesCache.get_inner_outer.cache_clear()


def forget_old_sizes() -> None:
    """Textual caches its geometry by value: megabytes, of which a resize leaves nothing of use."""
    for method in (*vars(Region).values(), Scalar.resolve, Strip.blank):
        if clear := getattr(method, "cache_clear", None):
            clear()
