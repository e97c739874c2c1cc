"""Markdown that may still be growing."""

import re
from typing import TYPE_CHECKING

from engine.markup.blocks import parse_blocks
from tui.plaintext import printable
from tui.render.lines import PLAIN, AnyLine, Ink
from tui.render.markdown.blocks import chunk_lines, table_rows
from tui.render.markdown.chunks import GLUE, Chunk, Cut, find_cut
from tui.render.wrap import width_of

if TYPE_CHECKING:
    from markdown_it.token import Token

_LONGEST_LINE = 4000  # characters; a longer one is broken, and glued together again when copied
_LOOK_EVERY = 900  # characters between searches for a cut
_INDENT = re.compile(r"[ >]{0,40}")
_SEPARATOR = re.compile("[\x0b\x0c\x85\u2028\u2029]|\r(?=.)")


class Document:
    """A run of frozen chunks and one open chunk.

    Where it cuts depends on the text alone and never on how the text arrived, so a streamed reply
    looks the same as one read from the log.
    """

    def __init__(self, text: str = "", ink: Ink = PLAIN) -> None:
        self._ink = ink
        self._frozen: list[Chunk] = []
        self._open = Chunk()
        self._partial = ""  # the line being written, not cleaned yet
        self._glue = ""  # what it starts with, if it carries on an overlong line
        self._next_look = _LOOK_EVERY
        # The column widths of a table that is cut after a chunk, shared by all of its chunks.
        self._tables: dict[int, list[int]] = {}
        self.append(text)

    def __len__(self) -> int:
        return len(self._frozen) + 1

    def append(self, text: str) -> None:
        *whole, partial = (self._partial + text).split("\n")
        for line in whole:
            self._add_line(self._shortened(line))
            self._glue = ""
        self._partial = self._shortened(partial)

    def lines(self, part: int) -> tuple[AnyLine, ...]:
        chunk = self._frozen[part] if part < len(self._frozen) else self._tail()
        before, after = (tuple(self._tables.get(cut, ())) for cut in (part - 1, part))
        return chunk_lines(chunk, (before, after), self._ink)

    def _tail(self) -> Chunk:
        partial = self._glue + _clean(self._partial) if self._partial else ""
        return self._open._replace(source=self._open.source + partial)

    def _shortened(self, line: str) -> str:
        """Add as much of a line as is over the limit, and return the rest."""
        start = 0
        while len(line) - start > _LONGEST_LINE:
            limit = start + _LONGEST_LINE
            # The space goes with the next piece, since Markdown drops one at the end of a line.
            space = line.rfind(" ", limit - 200, limit)
            end = limit if space < 0 else space
            self._add_line(line[start:end])
            indent = _INDENT.match(line)
            self._glue = self._glue or (indent[0] if indent else "") + GLUE
            start = end
        return line[start:]

    def _add_line(self, line: str) -> None:
        source = f"{self._open.source}{self._glue}{_clean(line)}\n"
        self._open = self._open._replace(source=source)
        if len(source) < self._next_look:
            return
        tokens = parse_blocks(source)
        if cut := find_cut(self._open, tokens):
            self._freeze(cut, tokens)
        # Growing by a share keeps the cost linear even in a block that can't be cut.
        size = len(self._open.source)
        self._next_look = size + max(size // 4, _LOOK_EVERY)

    def _freeze(self, cut: Cut, tokens: "list[Token]") -> None:
        chunk, part = self._open, len(self._frozen)
        if cut.in_table:
            start = max(index for index, token in enumerate(tokens) if token.type == "table_open")
            rows = table_rows(tokens, start)
            widths = self._tables.get(part - 1, []) if rows[0][0] < chunk.lead else []
            columns = zip(*(cells for _, cells in rows), strict=True)
            needed = [max(map(width_of, column)) for column in columns]
            widths[:] = map(max, needed, widths or needed)
            self._tables[part] = widths
        source = "".join(f"{line}\n" for line in chunk.source.split("\n")[: cut.line])
        self._frozen.append(chunk._replace(source=source))
        self._open = cut.rest


def _clean(line: str) -> str:
    """Words that a control character kept apart stay apart."""
    return printable(_SEPARATOR.sub(" ", line))
