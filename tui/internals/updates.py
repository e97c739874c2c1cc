"""Textual's updates of the screen, sent as their difference from what the terminal shows."""

from collections import defaultdict

from rich.console import Console
from textual._compositor import ChopsUpdate, CompositorUpdate, LayoutUpdate

from tui.terminal.frames import Frames, Row


class Difference(CompositorUpdate):
    def __init__(self, update: ChopsUpdate | LayoutUpdate, frames: Frames) -> None:
        self._update, self._frames = update, frames

    def __rich__(self) -> ChopsUpdate | LayoutUpdate:
        return self._update

    def render_segments(self, console: Console) -> str:
        update, frames = self._update, self._frames
        if isinstance(update, LayoutUpdate):
            frames.resize(update.region.size)
            rows = ([each for strip in line for each in strip] for line in update.strips)
            return frames.draw(dict(enumerate(rows)))
        frames.resize((update.chop_ends[0][-1], len(update.chops)))
        parts: dict[int, list[tuple[int, int, Row]]] = defaultdict(list)
        for y, start, end in update.spans:
            if 0 <= y < len(update.chops):
                chops = zip(update.chops[y].items(), update.chop_ends[y], strict=True)
                # Outside the span, a chop may hold what lies behind the widget there.
                parts[y] += [
                    (left, right, list(strip))
                    for (left, strip), right in chops
                    if strip is not None and left < end and right > start
                ]
        return frames.draw({y: frames.patched(y, each) for y, each in parts.items()})
