"""What the terminal shows, and the least that turns it into the next frame. It does no I/O."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from rich.color import Color, ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from rich.segment import Segment
from rich.style import Style

Row = Sequence[Segment]

_NULL = Style.null()
_GAP = re.compile(" {12,}")
# Terminals agree that these take one cell, so a position after them is the one that we count.
_NARROW = re.compile("[ -~\u00b7\u2500-\u259f\u276f]*")
# Each attribute, and the code that turns it on and off.
_SWITCHES = (("italic", 3, 23), ("underline", 4, 24), ("reverse", 7, 27), ("strike", 9, 29))


class Frames:
    """Rows span the terminal's whole width."""

    def __init__(self) -> None:
        self._colours = _colours()
        # GNU screen erases in the default background, not the current one.
        self._erases = not os.environ.get("TERM", "").startswith("screen")
        self._shown: dict[int, Row] = {}
        self._size = (0, 0)
        self._style = _NULL
        self._out: list[str] = []

    def resize(self, size: tuple[int, int]) -> None:
        if size != self._size:
            self._shown, self._size = {}, size

    def patched(self, y: int, parts: Iterable[tuple[int, int, Row]]) -> Row:
        """The row that is shown, with each part in the columns from its start to its end."""
        width = self._size[0]
        row = self._shown.get(y) or [Segment(" " * width)]
        for start, end, part in parts:
            if end - start < width:
                cut = [*Segment.divide(row, [start, end, width]), [], []]
                part = [*cut[0], *part, *cut[2]]
            row = part
        return row

    def draw(self, rows: Mapping[int, Row]) -> str:
        """What to send. Rows that are left out stay as they are."""
        wanted, self._style = self._shown | dict(rows), _NULL
        self._scroll(wanted)
        for y, row in sorted(wanted.items()):
            if row != (old := self._shown.get(y, ())):
                self._write(y, row, *_in_common(old, row))
        sent, self._out, self._shown = "".join(self._out), [], wanted
        return sent and f"{sent}\x1b[m"

    def _scroll(self, wanted: Mapping[int, Row]) -> None:
        """Have the terminal move the rows that it has already, if that saves drawing some."""
        shown = self._shown
        changed = [y for y, row in wanted.items() if y in shown and row != shown[y]]
        if len(changed) < 3:
            return
        places = {_text(shown[y]): y for y in changed}
        moves = {y: places[text] - y for y in changed if (text := _text(wanted[y])) in places}
        if not (votes := Counter(filter(None, moves.values()))):
            return
        ((by, _),) = votes.most_common(1)  # upwards, if positive
        ends = [end for y, move in moves.items() if move == by for end in (y, y + by)]
        region = range(min(ends), max(ends) + 1)
        moved = {y: shown.get(y + by, ()) if y + by in region else () for y in region}
        if sum((moved[y] == wanted.get(y)) - (shown.get(y) == wanted.get(y)) for y in region) > 1:
            top, code = region.start + 1, "M" if by > 0 else "L"
            self._out.append(f"\x1b[{top};{region.stop}r\x1b[{top}H\x1b[{abs(by)}{code}\x1b[r")
            shown.update(moved)

    def _write(self, y: int, row: Row, segments: int, characters: int) -> None:
        """Leaves out that many segments, and that much of the next."""
        x = len(_text(row[:segments])) + characters
        self._out.append(f"\x1b[{y + 1};{x + 1}H" if x else f"\x1b[{y + 1}H")
        for number, (text, style, _) in enumerate(row[segments:], segments + 1):
            text, characters, style = text[characters:], 0, style or _NULL
            self._out.append(_transition(self._style, style, self._colours))
            self._style = style
            if style.link:
                text = f"\x1b]8;;{style.link}\x1b\\{text}\x1b]8;;\x1b\\"
            elif self._erases and not (style.underline or style.reverse or style.strike):
                if number == len(row) and text.endswith("    "):
                    text = f"{text.rstrip(' ')}\x1b[K"
                text = _GAP.sub(_erased, text)
            self._out.append(text)


def _text(row: Row) -> str:
    return "".join([segment.text for segment in row])


def _erased(gap: re.Match[str]) -> str:
    return f"\x1b[{len(gap[0])}X\x1b[{len(gap[0])}C"


def _in_common(old: Row, new: Row) -> tuple[int, int]:
    """Where to start writing: at the last cell that is the same, which a new mark may join."""
    found = 0, 0
    for number, (was, now) in enumerate(zip(old, new, strict=False)):
        if was.style != now.style:
            break
        narrow = _NARROW.match(os.path.commonprefix([was.text, now.text]))  # noqa: RUF071
        if length := narrow.end() if narrow else 0:
            found = number, length - 1
        if not length == len(was.text) == len(now.text):
            break
    return found


@lru_cache(maxsize=1024)
def _transition(old: Style, new: Style, system: ColorSystem | None) -> str:
    codes: list[str] = []
    if (weight := (bool(new.bold), bool(new.dim))) != (bool(old.bold), bool(old.dim)):
        codes += ["22"] * bool(old.bold or old.dim) + ["1"] * weight[0] + ["2"] * weight[1]
    for name, on, off in _SWITCHES:
        if bool(getattr(new, name)) != bool(getattr(old, name)):
            codes.append(str(on if getattr(new, name) else off))
    for was, now, foreground in ((old.color, new.color, True), (old.bgcolor, new.bgcolor, False)):
        if system and now != was:
            codes += (now or Color.default()).downgrade(system).get_ansi_codes(foreground)
    return f"\x1b[{';'.join(codes)}m" if codes else ""


def codes_for(style: Style) -> str:
    return _transition(_NULL, style, _colours())


def _colours() -> ColorSystem | None:
    return COLOR_SYSTEMS.get(Console(force_terminal=True).color_system or "")
