"""Fits lines to a width, remembering where in its line each piece of a row came from."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len, split_graphemes

from tui.render.lines import BORDER, MUTED, PLAIN, AnyLine, Columns, Ink, Line, Spans

TAB = "    "
GUTTER = -1
_TO_A_SPACE = re.compile(r".*[ \t]")
_TO_A_SIGN = re.compile(r".*[-+*/\\|&=,.:;({\[\]})>]")

# Text, its style, and its offset in the line or GUTTER.
Piece = tuple[str, Ink, int]


class Row(NamedTuple):
    """Exactly as wide as was asked for."""

    pieces: tuple[Piece, ...]
    start: int  # rises from row to row of a line; keeps the reader's place through a resize


def width_of(text: str) -> int:
    text = text.replace("\t", TAB)
    return len(text) if text.isascii() else cell_len(text)


def graphemes(text: str) -> Iterator[tuple[int, int, int]]:
    """The start, end and width of each whole character."""
    for start, end, cells in split_graphemes(text.replace("\t", " "))[0]:
        yield start, end, cells + (len(TAB) - 1) * (text[start] == "\t")


@lru_cache(maxsize=1024)
def wrap(line: AnyLine, width: int) -> tuple[Row, ...]:
    first, rest = _gutter(line.first, width), _gutter(line.rest, width)
    room = max(width - max(_span(first), _span(rest)), 1)
    body = _columns(line, room) if isinstance(line, Columns) else _text(line, room)
    rows = []
    for number, row in enumerate(body):
        gutter = rest if number else first
        short = width - room - _span(gutter)
        padding = ((" " * short, PLAIN, GUTTER),) if short > 0 else ()
        rows.append(Row(gutter + padding + row.pieces, row.start))
    return tuple(rows)


def _span(pieces: tuple[Piece, ...]) -> int:
    return sum([width_of(piece[0]) for piece in pieces])


@lru_cache(maxsize=256)
def _gutter(spans: Spans, width: int) -> tuple[Piece, ...]:
    """Deep nesting gives up its outer levels rather than squeeze out the text."""
    pieces = tuple((text, ink, GUTTER) for text, ink in spans)
    while pieces and _span(pieces) > width * 2 // 3:
        pieces = pieces[1:]
    return pieces


def _text(line: Line, width: int) -> Iterator[Row]:
    if line.fit == "rule":
        yield Row((("─" * width, BORDER, GUTTER),), 0)
        return
    text, spans = line.text, line.spans
    if line.fit == "clip":
        text = text[: width * 4]
    clipped = line.fit == "clip" and width_of(text) > width
    index = at = 0
    room = max(width - clipped, 1)
    in_code = line.fit == "code"
    for start, end in (
        _code_breaks(text, room) if in_code else _breaks(text, room, line.fit == "words")
    ):
        pieces: list[Piece] = []
        while index < len(spans) and at < end:
            part, ink = spans[index]
            if shown := part[max(start - at, 0) : end - at]:
                filled = ink._replace(on=line.fill) if line.fill and not ink.on else ink
                pieces.append((shown, filled, max(start, at)))
            if at + len(part) > end:
                break
            index, at = index + 1, at + len(part)
        if clipped:
            pieces.append(("…", MUTED._replace(on=line.fill), GUTTER))
        spare = width - _span(tuple(pieces))
        if spare < 0:  # one character is wider than the whole row
            pieces = [("…".ljust(width), MUTED, GUTTER)]
        elif spare:
            pieces.append((" " * spare, Ink(on=line.fill), GUTTER))
        yield Row(tuple(pieces), start)
        if clipped:
            return


def _breaks(text: str, width: int, words: bool) -> Iterator[tuple[int, int]]:
    start = 0
    if text.isascii() and "\t" not in text:
        while len(text) - start > width:
            space = text.rfind(" ", start + 1, start + width + 1) if words else -1
            yield start, start + width if space < 0 else space
            start = start + width if space < 0 else space + 1
    elif width_of(text) > width:
        used = chance = used_at_chance = 0
        for begin, end, cells in graphemes(text):
            if words and text[begin] == " " and used + cells > width:
                yield start, begin
                start, used = end, 0
                continue
            while used + cells > width and begin > start:
                cut, used = (chance, used - used_at_chance) if chance > start else (begin, 0)
                yield start, cut
                start = cut
            used += cells
            if words and (cells > 1 or text[begin] == " "):
                chance, used_at_chance = end, used
    if start < len(text) or not text:
        yield start, len(text)


def _code_breaks(text: str, width: int) -> Iterator[tuple[int, int]]:
    """After a space or else a sign, unless that leaves most of the row empty. No space is lost."""
    start = 0
    while True:
        ahead = width + 1  # characters; more are needed if some have no width
        while (fit := next(_breaks(text[start : start + ahead], width, False))[1]) == ahead:
            ahead *= 2
        end = start + fit
        if end >= len(text):
            yield start, end
            return
        earliest = start + (end - start) // 2
        found = _TO_A_SPACE.match(text, earliest, end) or _TO_A_SIGN.match(text, earliest, end)
        yield start, (start := found.end() if found else end)


def _columns(line: Columns, width: int) -> Iterator[Row]:
    count = len(line.cells)
    room = width - len(line.divider) * (count - 1)
    wanted = line.widths or (room // count,) * count
    offsets = [0]
    for cell in line.cells:
        offsets.append(offsets[-1] + len(cell.text) + 1)
    if room < sum(min(max(want, 1), 5) for want in wanted):
        yield from _stacked(line, offsets, width)
        return
    widths = _share(wanted, room)
    wrapped = [wrap(cell, share) for cell, share in zip(line.cells, widths, strict=True)]
    spare = room - sum(widths)
    for number in range(max(map(len, wrapped))):
        pieces: list[Piece] = []
        for column, rows in enumerate(wrapped):
            if column:
                pieces.append((line.divider, BORDER, GUTTER))
            if number < len(rows):
                align = line.aligns[column] if line.aligns else ""
                pieces += _aligned(_shifted(rows[number], offsets[column]), align)
            else:
                pieces.append((" " * widths[column], Ink(on=line.cells[column].fill), GUTTER))
        yield Row((*pieces, (" " * spare, PLAIN, GUTTER)), number)


def _stacked(line: Columns, offsets: list[int], width: int) -> Iterator[Row]:
    """Too narrow for columns: one cell under another, then a rule."""
    if line.chrome:
        return
    for cell, offset in zip(line.cells, offsets, strict=False):
        for row in wrap(cell, width):
            yield Row(_shifted(row, offset), offset + row.start)
    yield Row((("╌" * width, BORDER, GUTTER),), offsets[-1])


@lru_cache(maxsize=64)
def _share(wanted: tuple[int, ...], room: int) -> tuple[int, ...]:
    """Narrow columns get what they want, and the wide ones split the rest."""
    widths = list(wanted)
    for done, column in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[column] = max(min(wanted[column], room // (len(wanted) - done)), 1)
        room -= widths[column]
    return tuple(widths)


def _shifted(row: Row, by: int) -> tuple[Piece, ...]:
    return tuple((text, ink, at if at == GUTTER else at + by) for text, ink, at in row.pieces)


def _aligned(pieces: tuple[Piece, ...], align: str) -> tuple[Piece, ...]:
    padding, ink, at = pieces[-1]
    if align not in ("right", "center") or at != GUTTER or padding.strip():
        return pieces
    left = len(padding) if align == "right" else len(padding) // 2
    return ((padding[:left], ink, GUTTER), *pieces[:-1], (padding[left:], ink, GUTTER))
