"""Finds a patch's hunks in a text, and applies them."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

from engine.decoding import BOM, as_shown
from engine.tools.patch.language import Hunk

_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n)|([^\r\n]+)")
_PLAIN = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys(map(chr, (0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000)), " ")
)
# A looser way of comparing lines is tried only when the stricter finds nothing.
_WAYS: tuple[Callable[[str], str], ...] = (
    str,
    str.rstrip,
    str.strip,
    lambda line: line.strip().translate(_PLAIN),
)


class Miss(Exception):
    """`lines` are not where a hunk needs them. `elsewhere` is the line where they are, if any."""

    def __init__(self, hunk: Hunk, lines: Sequence[str], elsewhere: int | None) -> None:
        self.hunk, self.lines, self.elsewhere = hunk, lines, elsewhere


def apply_hunks(text: str, hunks: Sequence[Hunk]) -> str:
    """Kept lines keep their bytes. New ones end like the first line, and so does an open last."""
    mark = BOM if text.startswith(BOM) else ""
    found = _LINE.findall(text.removeprefix(mark))
    ending = (found and found[0][1]) or "\n"
    exact = [(line or last) + (end or ending) for line, end, last in found]
    seek = _seeker([as_shown(line or last) for line, _, last in found])
    added: defaultdict[int, str] = defaultdict(str)  # by the line that it comes before
    position = 0
    for hunk in hunks:
        if hunk.place is not None:
            if (at := seek([hunk.place], position, False)) is None:
                raise Miss(hunk, [hunk.place], seek([hunk.place], 0, False))
            position = at + 1
        lines, old = hunk.lines, hunk.side("-")
        if not old:  # With nothing to find, it goes at the end, whatever its @@ line says.
            added[len(exact)] += "".join(line + ending for line in hunk.side("+"))
            continue
        if (at := seek(old, position, hunk.at_end)) is None and not old[-1]:
            lines, old = _without_last_blank(lines), old[:-1]
            at = seek(old, position, hunk.at_end)
        if at is None:
            raise Miss(hunk, old, seek(old, 0, False))
        position = at
        for sign, line in lines:
            if sign == "+":
                added[at] += line + ending
            elif sign == "-":
                exact[position], position = "", position + 1
            else:
                at = position = position + 1
    return mark + "".join(added.get(at, "") + line for at, line in enumerate([*exact, ""]))


def _without_last_blank(lines: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """It stands for the end of the file, or just sets the hunk off from the next."""
    lines = list(lines)
    old = max(at for at, (sign, _) in enumerate(lines) if sign != "+")
    new = max((at for at, (sign, _) in enumerate(lines) if sign != "-"), default=old)
    dropped = {old, new} if not lines[new][1] else {old}
    if old != new:  # A context line that only one side loses is the other side's own.
        if lines[old][0] == " ":
            lines[old] = ("+", "")
            dropped.discard(old)
        if new in dropped and lines[new][0] == " ":
            lines[new] = ("-", "")
            dropped.discard(new)
    return [line for at, line in enumerate(lines) if at not in dropped]


def _seeker(lines: Sequence[str]) -> Callable[[Sequence[str], int, bool], int | None]:
    """Gives the first place from a line on where some lines are, or only the very last."""

    @cache
    def compared(way: Callable[[str], str]) -> tuple[str, list[int]]:
        """As one text, so that a repetitive file costs no more than its length; and the starts."""
        plain = [way(line) for line in lines]
        return "\n".join(("", *plain, "")), [0, *accumulate(len(line) + 1 for line in plain)]

    def seek(wanted: Sequence[str], start: int, at_end: bool) -> int | None:
        if not wanted:
            return start
        start = max(start, len(lines) - len(wanted)) if at_end else start
        for way in _WAYS:
            text, starts = compared(way)
            if (at := text.find("\n".join(("", *map(way, wanted), "")), starts[start])) >= 0:
                return bisect_left(starts, at)
        return None

    return seek
