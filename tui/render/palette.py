"""Turns rows into Textual strips in a theme's colours."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import asdict
from rich.color import ColorSystem
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from themes.schema import Theme
from tui.render.lines import Ink
from tui.render.wrap import TAB, Piece


class Palette:
    def __init__(self, theme: Theme, *, coloured: bool) -> None:
        named = asdict(theme.colours) | asdict(theme.code) | asdict(theme.diff)
        self._colours = {name: value.removeprefix("ansi_") for name, value in named.items()}
        self._coloured = coloured
        self._style = lru_cache(maxsize=512)(self._make_style)

    def strip(self, pieces: Iterable[Piece], width: int) -> Strip:
        segments: list[Segment] = []
        last = None
        for text, ink, _ in pieces:
            text = text.replace("\t", TAB)
            if last is not None and (ink == last or (not text.strip() and _same_gaps(ink, last))):
                segments[-1] = Segment(segments[-1].text + text, segments[-1].style)
            elif text:
                segments.append(Segment(text, self._style(ink)))
                last = ink
        return _LeanStrip(segments, width)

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


def _same_gaps(one: Ink, other: Ink) -> bool:
    """Whether a space looks the same in both."""
    return (one.on, one.underline, one.strike, one.link) == (
        other.on,
        other.underline,
        other.strike,
        other.link,
    )


class _LeanStrip(Strip):
    """Sends only what differs from one segment to the next, where Textual restates each style."""

    __slots__ = ()

    def render(self, console: Console) -> str:
        if self._render_cache is None:
            system = console._color_system or ColorSystem.TRUECOLOR
            output, previous = [], None
            for text, style, _ in self._segments:
                assert style is not None
                output.append(_transition(previous, style, system))
                link = style.link
                output.append(f"\x1b]8;;{link}\x1b\\{text}\x1b]8;;\x1b\\" if link else text)
                previous = style
            self._render_cache = "".join(output) + "\x1b[0m"
        return self._render_cache


# Each attribute, and the code that turns it on and off.
_SWITCHES = (
    ("bold", 1, 22),
    ("italic", 3, 23),
    ("underline", 4, 24),
    ("reverse", 7, 27),
    ("strike", 9, 29),
)


@lru_cache(maxsize=1024)
def _transition(old: Style | None, new: Style, system: ColorSystem) -> str:
    old = old or Style.null()
    codes = [
        str(on if getattr(new, name) else off)
        for name, on, off in _SWITCHES
        if getattr(new, name) != getattr(old, name)
    ]
    if new.color and new.color != old.color:
        codes += new.color.downgrade(system).get_ansi_codes()
    if new.bgcolor and new.bgcolor != old.bgcolor:
        codes += new.bgcolor.downgrade(system).get_ansi_codes(foreground=False)
    return f"\x1b[{';'.join(codes)}m" if codes else ""
