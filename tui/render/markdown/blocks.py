"""One chunk of Markdown as styled lines."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING

from msgspec import Struct

from tui.render.code import highlight
from tui.render.lines import ACCENT, BOLD, BORDER, MUTED, PLAIN, AnyLine, Columns, Ink, Line, Span
from tui.render.markdown.chunks import GLUE, Chunk, is_blank, list_starts
from tui.render.markdown.inline import inline_spans
from tui.render.markdown.parser import DEEPEST, Reference, parse_blocks
from tui.render.wrap import width_of

if TYPE_CHECKING:
    from markdown_it.token import Token

_HEADINGS = {
    "h1": Ink("accent", bold=True, underline=True),
    "h2": Ink("accent", bold=True),
    "h3": BOLD,
}
_MINOR_HEADING = Ink(bold=True, italic=True)
_BULLETS = "•◦▪"
_TASK = re.compile(r"\[([ xX])\] +")
_CODE_EDGE = ((" ", Ink(on="surface")),)
_WRAPPED_CODE_EDGE = (("↳", Ink("muted", "surface")),)

# The column widths of a table that began before the chunk, and of one that goes on after it.
SharedWidths = tuple[tuple[int, ...], tuple[int, ...]]


@lru_cache(maxsize=128)
def chunk_lines(
    chunk: Chunk, references: tuple[Reference, ...], widths: SharedWidths, ink: Ink
) -> tuple[AnyLine, ...]:
    return tuple(_Writer(chunk, references, widths, ink).write())


def table_rows(tokens: "Sequence[Token]", start: int) -> list[tuple[int, list[str]]]:
    """The line number and cells of each row of the table that opens at `tokens[start]`."""
    rows: list[tuple[int, list[str]]] = []
    for token in takewhile(lambda token: token.type != "table_close", tokens[start:]):
        if token.type == "tr_open" and token.map:
            rows.append((token.map[0], []))
        elif token.type == "inline":
            rows[-1][1].append(token.content)
    return rows


class _Container(Struct):
    """A quote or a list item: what it puts before its first line, and before the others."""

    first: Span
    rest: Span
    marker: str
    quote: bool = False
    used: bool = False


class _Writer:
    def __init__(
        self, chunk: Chunk, references: tuple[Reference, ...], widths: SharedWidths, ink: Ink
    ) -> None:
        self._chunk, self._references, self._widths, self._ink = chunk, references, widths, ink
        self._source = chunk.source.split("\n")
        self._tokens = parse_blocks(chunk.source)
        self._containers: list[_Container] = []
        self._lines: list[AnyLine] = []
        self._spaced = -1  # the last source line that was given its gap

    def write(self) -> list[AnyLine]:
        tokens, containers = self._tokens, self._containers
        starts = list_starts(self._chunk, tokens)
        counters: list[int | None] = []
        for index, token in enumerate(tokens):
            at = token.map[0] if token.map else -1
            if token.map and token.type != "inline":
                self._gap(token, at)
            match token.type:
                case "bullet_list_open" | "ordered_list_open":
                    counters.append(starts.get(id(token)))
                case "bullet_list_close" | "ordered_list_close":
                    counters.pop()
                case "list_item_open":
                    containers.append(self._item(index, counters))
                case "blockquote_open":
                    containers.append(_Container(("▎ ", MUTED), ("▎ ", MUTED), "> ", quote=True))
                case "list_item_close" | "blockquote_close":
                    if tokens[index - 1].nesting == 1:
                        self._empty(tokens[index - 1])
                    containers.pop()
                case "paragraph_open":
                    quoted = any(container.quote for container in containers)
                    ink = self._ink._replace(colour="muted") if quoted else self._ink
                    self._prose(at, tokens[index + 1].content, ink)
                case "heading_open":
                    ink = _HEADINGS.get(token.tag, _MINOR_HEADING)
                    self._prose(at, tokens[index + 1].content, ink)
                case "fence" | "code_block":
                    self._code(at, token)
                case "table_open":
                    self._table(at, index)
                case "hr":
                    self._add(at, Line(fit="rule", marker="---"))
        return self._lines

    def _gap(self, token: "Token", at: int) -> None:
        """Nested blocks are spaced as in the source, so a late blank line moves nothing above."""
        if at <= self._spaced or at < self._chunk.lead:
            return
        self._spaced = at
        if token.level == 0 and not 0 < at == self._chunk.lead:
            wanted = bool(self._lines) or self._chunk.spaced
        else:
            wanted = is_blank(self._source[at - 1])
        if wanted:
            self._lines.append(Line(first=tuple(each.rest for each in self._containers)))

    def _add(self, at: int, line: AnyLine) -> None:
        containers = self._containers
        if at >= self._chunk.lead:
            if containers:
                first = tuple(each.rest if each.used else each.first for each in containers)
                marker = "".join(
                    " " * len(each.marker) if each.used and not each.quote else each.marker
                    for each in containers
                )
                code = isinstance(line, Line) and line.fill
                line = line._replace(
                    first=first + line.first,
                    rest=tuple(each.rest for each in containers) + line.rest,
                    marker="" if code else marker + line.marker,
                )
            self._lines.append(line)
        for container in containers:
            container.used = True

    def _item(self, index: int, counters: list[int | None]) -> _Container:
        number = counters[-1]
        if number is None:
            shown, marker = f"{_BULLETS[(len(counters) - 1) % len(_BULLETS)]} ", "- "
        else:
            shown = marker = f"{number}. "
            counters[-1] = number + 1
        ink = ACCENT
        if self._tokens[index + 1].type == "paragraph_open":
            inline = self._tokens[index + 2]
            if task := _TASK.match(inline.content):
                inline.content = inline.content[task.end() :]
                done = task[1] != " "
                shown = ("" if number is None else shown) + ("[✓] " if done else "[ ] ")
                marker, ink = f"{marker}[{task[1]}] ", Ink("success") if done else MUTED
        return _Container((shown, ink), (" " * len(shown), PLAIN), marker)

    def _empty(self, container: "Token") -> None:
        start, end = container.map or (0, 0)
        if container.level < DEEPEST - 1:
            self._add(start, Line())
            return
        for at in range(start, end):  # too deep for the parser, which would drop the text
            self._add(at, Line(((self._source[at].replace(GLUE, "").lstrip("> "), self._ink),)))

    def _prose(self, at: int, content: str, ink: Ink) -> None:
        if (hidden := self._chunk.lead - at) > 0:
            self._add(at, Line())
            content = "\n".join(content.split("\n")[hidden:]).lstrip()
            if not content:
                return
        for number, part in enumerate(content.split(GLUE)):
            if part or not (number or content):
                for row, spans in enumerate(inline_spans(part.strip("\n"), ink, self._references)):
                    self._add(self._chunk.lead, Line(spans, glued=number > 0 and row == 0))

    def _code(self, at: int, token: "Token") -> None:
        language = next(iter(token.info.replace(GLUE, "").split()), "")
        base = Line((), _CODE_EDGE, _WRAPPED_CODE_EDGE, "surface", "cells")
        if token.type == "fence":
            if language:
                label = ((language, Ink("muted", italic=True)),)
                self._add(at, base._replace(spans=label, fit="clip", chrome=True))
            at += 1
        if not token.content:
            return
        source = token.content.removesuffix("\n").split("\n")
        code = "\n".join(line.rpartition(GLUE)[2] for line in source)
        for number, spans in enumerate(highlight(code, language)):
            self._add(at + number, base._replace(spans=spans, glued=GLUE in source[number]))

    def _table(self, at: int, index: int) -> None:
        rows = table_rows(self._tokens, index)
        heads = self._tokens[index + 3 :: 3][: len(rows[0][1])]
        aligns = tuple(str(head.attrs.get("style", "")).rpartition(":")[2] for head in heads)
        cells = [
            tuple(self._cells(texts, self._ink if number else BOLD))
            for number, (_, texts) in enumerate(rows)
        ]
        before, after = self._widths
        last = not any(token.type == "table_open" for token in self._tokens[index + 1 :])
        widths = before if at < self._chunk.lead else after if last else ()
        if len(widths) != len(heads):
            columns = zip(*cells, strict=True)
            widths = tuple(max(width_of(cell.text) for cell in column) for column in columns)
        for (line, _), row in zip(rows, cells, strict=True):
            self._add(line, Columns(row, widths, aligns))
            if line == at:
                rule = (Line((("", BORDER),), fit="rule"),) * len(row)
                self._add(at + 1, Columns(rule, widths, divider="─┼─", chrome=True))

    def _cells(self, texts: list[str], ink: Ink) -> Iterator[Line]:
        for text in texts:
            yield Line(inline_spans(text, ink, self._references)[0])
