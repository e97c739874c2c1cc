"""Styled lines, which know nothing of the width or the theme that they will be shown in."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple


class Ink(NamedTuple):
    """A style. Colours are the names that a theme gives them."""

    colour: str = "text"
    on: str = ""
    bold: bool = False
    italic: bool = False
    underline: bool = False
    strike: bool = False
    link: str = ""


PLAIN = Ink()
BOLD = Ink(bold=True)
MUTED = Ink("muted")
BORDER = Ink("border")
ACCENT = Ink("accent")

Span = tuple[str, Ink]
Spans = tuple[Span, ...]


class Mark(NamedTuple):
    """Markup that is shown as the text from `start` to `end`, which is usually none."""

    start: int
    end: int
    source: str
    scope_start: int  # with `scope_end`, the text that it applies to
    scope_end: int


class Line(NamedTuple):
    """One line of text. Only `spans` can be selected and found; the gutters cannot."""

    spans: Spans = ()
    first: Spans = ()  # the gutter of its first row
    rest: Spans = ()  # and of the rows that it wraps onto
    fill: str = ""  # the background from the gutter to the right edge
    fit: Literal["words", "code", "cells", "clip", "rule"] = "words"
    source: str | None = None  # the lines of Markdown that it stands for
    marks: tuple[Mark, ...] = ()
    glued: bool = False  # the rest of an overlong line: copied with no line break before it
    chrome: bool = False  # a label of ours, left out of a copy unless it has a source

    @property
    def text(self) -> str:
        return "".join([text for text, _ in self.spans])


class Columns(NamedTuple):
    """Lines side by side: a row of a table or of a wide diff."""

    cells: tuple[Line, ...]
    widths: tuple[int, ...] = ()  # what each would like; without them, equal shares
    aligns: tuple[str, ...] = ()
    divider: str = " │ "
    first: Spans = ()
    rest: Spans = ()
    source: str | None = None
    glued: bool = False
    chrome: bool = False

    @property
    def text(self) -> str:
        return "\t".join([cell.text for cell in self.cells])


AnyLine = Line | Columns
BLANK = Line()


def indented(line: AnyLine, first: Spans, rest: Spans | None = None) -> AnyLine:
    return line._replace(
        first=first + line.first, rest=(first if rest is None else rest) + line.rest
    )


def restyled(spans: Iterable[Span], start: int, end: int, on: str) -> Iterator[Span]:
    """`spans` with the characters from `start` to `end` on another background."""
    at = 0
    for text, ink in spans:
        low, high = max(start - at, 0), max(end - at, 0)
        at += len(text)
        if text[:low]:
            yield text[:low], ink
        if text[low:high]:
            yield text[low:high], ink._replace(on=on)
        if text[high:]:
            yield text[high:], ink
