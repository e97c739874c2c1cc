"""The end of a stored transcript, drawn above the early prompt without Textual."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.config.load import load_config
from tui.app.theming import ThemeChoice
from tui.keymap import Keymap
from tui.terminal.early import ROWS, EarlyPrompt

if TYPE_CHECKING:
    from engine.protocol.views import TranscriptPage
    from tui.terminal.frames import Frames
    from tui.transcript.timeline import Rendered


@dataclass
class Drawn:
    """The app goes on from both, so that it neither renders nor sends that again."""

    frames: "Frames | None" = None
    tail: "Rendered | None" = None


def first_frame(early: EarlyPrompt, tail: "TranscriptPage | None") -> Drawn:
    """A mistake in the theme or the keys is raised here, before anything is sent."""
    config = load_config()
    theme, keymap = ThemeChoice(config).theme, Keymap(config.keys)
    if not tail or early.size[1] <= ROWS:
        return Drawn()

    from tui.render.margins import fit, framed
    from tui.render.palette import Palette
    from tui.render.scrollbar import Scrollbar
    from tui.render.viewport import Viewport
    from tui.terminal.frames import Frames
    from tui.transcript.timeline import Rendered, Timeline

    timeline, frames = Timeline(), Frames()
    timeline.review_key = keymap.label("review")
    timeline.clear(tail.start)
    timeline.commit(tail.entries)
    fit(viewport := Viewport(timeline.blocks), early.size[0], early.size[1] - ROWS)
    shown = viewport.frame()
    rows = framed([each.row.pieces for each in shown], viewport, Scrollbar(viewport).thumb(shown))
    palette = Palette(theme, coloured="NO_COLOR" not in os.environ)
    frames.resize(early.size)
    early.write(frames.draw(dict(enumerate(map(palette.segments, rows)))))
    return Drawn(frames, Rendered(tail, timeline, viewport))
