"""A row that costs the terminal fewer bytes."""

from functools import lru_cache

from rich.color import ColorSystem
from rich.console import Console
from rich.style import Style
from textual.strip import Strip


class LeanStrip(Strip):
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
