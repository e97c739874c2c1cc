"""One chunk of Markdown as styled lines."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING

from msgspec import Struct

from engine.markup.blocks import DEEPEST, parse_blocks
from tui.render.code import highlight
from tui.render.lines import ACCENT, BOLD, BORDER, MUTED, PLAIN, AnyLine, Columns, Ink, Line, Span
from tui.render.markdown.chunks import GLUE, Chunk, is_blank
from tui.render.markdown.inline import prose_line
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
_WRAPPED_FROM = 60  # characters
_NEXT_WORD = re.compile(r"[\s*(]*[^\W\d_]+\**[,.]?(?: |$)")
_CODE_EDGE = ((" ", Ink(on="surface")),)
_WRAPPED_CODE_EDGE = (("↳", Ink("muted", "surface")),)

# The column widths of a table that began before the chunk, and of one that goes on after it.
SharedWidths = tuple[tuple[int, ...], tuple[int, ...]]


@lru_cache(maxsize=128)
def chunk_lines(chunk: Chunk, widths: SharedWidths, ink: Ink) -> tuple[AnyLine, ...]:
    return tuple(_Writer(chunk, widths, ink).write())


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
    quote: bool = False
    used: bool = False


class _Writer:
    """Each line of the source goes to one of the lines that are shown, to be copied with it."""

    def __init__(self, chunk: Chunk, widths: SharedWidths, ink: Ink) -> None:
        self._chunk, self._widths, self._ink = chunk, widths, ink
        self._source = chunk.source.split("\n")
        self._tokens = parse_blocks(chunk.source)
        self._containers: list[_Container] = []
        self._lines: list[AnyLine] = []
        self._spaced = -1  # the last source line that was given its gap
        self._given = chunk.lead  # the first source line that has not gone to any

    def write(self) -> list[AnyLine]:
        tokens, containers = self._tokens, self._containers
        for index, token in enumerate(tokens):
            at = token.map[0] if token.map else -1
            if token.map and token.type != "inline":
                self._gap(token, at)
            match token.type:
                case "list_item_open":
                    containers.append(self._item(index))
                case "blockquote_open":
                    containers.append(_Container(("▎ ", MUTED), ("▎ ", MUTED), quote=True))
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
                case "math":
                    for number, text in enumerate(token.content.split("\n"), at):
                        self._add(number, Line(((_unglued(text), self._ink),)))
                case "fence" | "code_block":
                    self._code(at, token)
                case "table_open":
                    self._table(at, index)
                case "hr":
                    self._add(at, Line(fit="rule"))
        return self._lines

    def _gap(self, token: "Token", at: int) -> None:
        """Nested blocks are spaced as in the source, so a late blank line moves nothing above."""
        if at <= self._spaced or at < self._chunk.lead:
            return
        self._spaced = at
        blank = at > 0 and is_blank(self._source[at - 1])
        if token.level == 0 and not 0 < at == self._chunk.lead:
            wanted = bool(self._lines) or self._chunk.spaced
        else:
            wanted = blank
        if wanted:
            lines = self._source[at - blank if at == self._chunk.lead else self._given : at]
            gutter, source = tuple(each.rest for each in self._containers), "\n".join(lines)
            self._lines.append(
                Line(first=gutter, source=source if lines else None, chrome=not lines)
            )
            self._given = at

    def _add(self, at: int, line: AnyLine, end: int = 0) -> None:
        """It stands for the source's line `at`, and for any others up to `end`."""
        containers = self._containers
        if at >= self._chunk.lead:
            end = max(end, at + 1)
            first = tuple(each.rest if each.used else each.first for each in containers)
            self._lines.append(
                line._replace(
                    first=first + line.first,
                    rest=tuple(each.rest for each in containers) + line.rest,
                    source="\n".join(map(_unglued, self._source[self._given : end])),
                    glued=GLUE in self._source[at],
                )
            )
            self._given = end
        for container in containers:
            container.used = True

    def _item(self, index: int) -> _Container:
        """A number is shown as it was written, and a plus may mean something."""
        item, ink = self._tokens[index], ACCENT
        depth = sum(not each.quote for each in self._containers)
        own = item.info or item.markup == "+"
        shown = f"{item.info}{item.markup} " if own else f"{_BULLETS[depth % len(_BULLETS)]} "
        if self._tokens[index + 1].type == "paragraph_open":
            inline = self._tokens[index + 2]
            if task := _TASK.match(inline.content):
                inline.content = inline.content[task.end() :]
                done = task[1] != " "
                shown = (shown if own else "") + ("[✓] " if done else "[ ] ")
                ink = Ink("success") if done else MUTED
        return _Container((shown, ink), (" " * len(shown), PLAIN))

    def _empty(self, container: "Token") -> None:
        start, end = container.map or (0, 0)
        if container.level < DEEPEST - 1:
            self._add(start, Line())
            return
        for at in range(start, end):  # too deep for the parser, which would drop the text
            self._add(at, Line(((_unglued(self._source[at]).lstrip("> "), self._ink),)))

    def _prose(self, at: int, content: str, ink: Ink) -> None:
        """A line break in the source stays one, as people expect of a chat."""
        texts, start = content.split("\n"), 0
        for end, following in enumerate([*texts[1:], ""], 1):
            if at + end == self._chunk.lead or not _flows(texts[end - 1], following):
                text = _unglued("\n".join(texts[start:end]))
                self._add(at + start, prose_line(text, ink), at + end)
                start = end

    def _code(self, at: int, token: "Token") -> None:
        base = Line((), _CODE_EDGE, _WRAPPED_CODE_EDGE, "surface", "cells")
        info, end = token.info.replace(GLUE, "").strip(), token.map[1] if token.map else at
        if token.type == "fence":
            if info or not token.content:
                label = base._replace(spans=((info, Ink("muted", italic=True)),), chrome=True)
                self._add(at, label, 0 if token.content else end)
            at += 1
        if not token.content:
            return
        code = "\n".join(map(_unglued, token.content.removesuffix("\n").split("\n")))
        lines = highlight(code, next(iter(info.split()), ""))
        for number, spans in enumerate(lines, 1):
            self._add(at + number - 1, base._replace(spans=spans), end * (number == len(lines)))

    def _table(self, at: int, index: int) -> None:
        rows = table_rows(self._tokens, index)
        heads = self._tokens[index + 3 :: 3][: len(rows[0][1])]
        aligns = tuple(str(head.attrs.get("style", "")).rpartition(":")[2] for head in heads)
        cells = [
            tuple(
                prose_line(_unglued(text), self._ink if number else BOLD, in_cell=True)
                for text in texts
            )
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


def _flows(line: str, following: str) -> bool:
    """Prose that was wrapped for another width flows again, or it would leave ragged stubs."""
    word = _NEXT_WORD.match(following)
    ends_mid_sentence = line.count(" ") >= 8 and not line.endswith(("  ", "\\", ".", ":", ";"))
    return len(line) >= _WRAPPED_FROM and ends_mid_sentence and bool(word and word[0].islower())


def _unglued(text: str) -> str:
    return text.rpartition(GLUE)[2]
