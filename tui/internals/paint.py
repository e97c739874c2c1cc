"""Painting without waiting for Textual's frame timer."""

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
