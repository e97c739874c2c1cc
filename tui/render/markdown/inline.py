"""A line of prose in its styles."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from engine.markup.inline import Piece, pieces
from tui.render.lines import MUTED, Ink, Line, Mark, Span

_BARE_URL = re.compile(r"(https?://(?:[!#-&*-;=?-Z^_a-z~]|\([!-'*-~]*\))+(?<![.,:;!?*_]))")
_LINE_BREAK = re.compile(r"( ?\n *)")
_CELL_BREAK = re.compile(r"(?i)(?<=\S)( ?<br ?/?> ?)(?=\S)")
_LONGEST_URL = 2000


def prose_line(source: str, base: Ink, *, in_cell: bool = False) -> Line:
    """A break in the source is shown as a space."""
    spans: list[Span] = []
    marks: list[Mark] = []
    shown_at, markup = {0: 0}, []
    read = length = 0
    for piece in pieces(source):
        ink = _ink(piece, base)
        if piece.shown != piece.source:
            markup.append((length, piece))
        breaks = _CELL_BREAK if in_cell and "code" not in piece.styles else _LINE_BREAK
        for index, text in enumerate(breaks.split(piece.shown)):
            if index % 2:
                marks.append(Mark(length, length + 1, text, length, length + 1))
                text = " "
            if text:
                spans += [(text, ink)] if piece.styles & {"link", "address"} else linked(text, ink)
            length += len(text)
        read += len(piece.source)
        shown_at[read] = length
    for at, piece in markup:
        start, end = piece.scope
        marks.append(Mark(at, at + len(piece.shown), piece.source, shown_at[start], shown_at[end]))
    return Line(tuple(spans), marks=tuple(sorted(marks, key=lambda mark: mark[:2])))


def linked(text: str, ink: Ink) -> Iterator[Span]:
    """Plain text, with its web addresses made links."""
    for index, part in enumerate(_BARE_URL.split(text)):
        if part:
            yield part, _link(ink, part) if index % 2 else ink


def _ink(piece: Piece, base: Ink) -> Ink:
    if not (styles := piece.styles):
        return base
    if "address" in styles:
        return MUTED
    ink = base._replace(
        colour="accent" if "code" in styles else base.colour,
        bold=base.bold or "bold" in styles,
        italic=base.italic or "italic" in styles,
        strike="strike" in styles,
    )
    return _link(ink, piece.url) if "link" in styles else ink


def _link(ink: Ink, url: str) -> Ink:
    web = url.lower().startswith(("http://", "https://")) and len(url) <= _LONGEST_URL
    target = quote(url, safe="%/:?#[]@!$&'()*+,;=") if web else ""
    return ink._replace(colour="link", underline=web, link=target)
