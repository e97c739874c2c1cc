"""Turns rows into segments in a theme's colours."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from msgspec.structs import asdict
from rich.segment import Segment
from rich.style import Style

from themes.schema import Theme
from tui.render.lines import Ink
from tui.render.wrap import TAB, Piece

_gaps = attrgetter("on", "underline", "strike", "link")  # all that a space shows of its ink


class Palette:
    def __init__(self, theme: Theme, *, coloured: bool) -> None:
        named = asdict(theme.colours) | asdict(theme.code) | asdict(theme.diff)
        self._colours = {name: value.removeprefix("ansi_") for name, value in named.items()}
        self._coloured = coloured
        self._style = lru_cache(maxsize=512)(self._make_style)

    def segments(self, pieces: Iterable[Piece]) -> list[Segment]:
        segments: list[Segment] = []
        last = None
        for text, ink, _ in pieces:
            text = text.replace("\t", TAB)
            if last is not None and (
                ink == last or (not text.strip() and _gaps(ink) == _gaps(last))
            ):
                segments[-1] = Segment(segments[-1].text + text, segments[-1].style)
            elif text:
                segments.append(Segment(text, self._style(ink)))
                last = ink
        return segments

    def _make_style(self, ink: Ink) -> Style:
        colour, on = self._colours[ink.colour], ink.on or "background"
        background = self._colours["selection" if on in ("found", "current") else on]
        # Without a background of its own, a highlight has to show in some other way.
        bare = not self._coloured or background == "default"
        if on in ("selection", "found"):
            colour = self._colours["text"]
        elif on == "current":
            colour, background = self._colours["warning"], self._colours["background"]
        return Style(
            color=colour if self._coloured else None,
            bgcolor=background if self._coloured else None,
            bold=ink.bold or on == "current" or None,
            italic=ink.italic or None,
            underline=ink.underline or on == "found" or (bare and on.endswith("_word")) or None,
            strike=ink.strike or None,
            reverse=on == "current" or (bare and on == "selection") or None,
            link=ink.link or None,
        )
