"""Cuts Markdown into chunks that can each be rendered alone.

Cuts fall between blocks where they can. Inside a long block, the next chunk repeats the lines that
opened it (the fence, the table's head, the list item) as its `lead`, which is parsed but not shown.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it.token import Token

from engine.markup.blocks import parse_blocks

# Begins the rest of a line that was too long to keep whole. Cleaned text never holds it.
GLUE = "\x01"

_SPLIT_BLOCKS_FROM = 2500  # characters
_SPLIT_STRINGS_FROM = 8000
_BLANK = re.compile(r"[\s>]*")
_LISTS = ("bullet_list_open", "ordered_list_open")
_TABLE_PARTS = ("thead_open", "tbody_open", "tr_open", "inline")


class Chunk(NamedTuple):
    source: str = ""
    lead: int = 0  # lines
    spaced: bool = False  # it starts a new block, below another


class Cut(NamedTuple):
    line: int
    rest: Chunk
    in_table: bool = False


def is_blank(line: str) -> bool:
    return _BLANK.fullmatch(line) is not None


def find_cut(chunk: Chunk, tokens: "Sequence[Token]") -> Cut | None:
    """The last place where `chunk`, which ends with a whole line, can be cut."""
    lines = chunk.source.split("\n")[:-1]
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    if len(starts) > 1 and starts[-1] > chunk.lead:
        at = starts[-1]
        while at > chunk.lead + 1 and not lines[at - 1].strip():  # They go with the gap they make.
            at -= 1
        return Cut(at, Chunk(_joined(lines[at:]), spaced=True))
    if not starts:  # only blank lines
        return Cut(len(lines), Chunk(spaced=chunk.spaced))
    if len(chunk.source) - len(_joined(lines[: chunk.lead])) < _SPLIT_BLOCKS_FROM:
        return None
    return _cut_inside(chunk, lines, tokens)


def _cut_inside(chunk: Chunk, lines: list[str], tokens: "Sequence[Token]") -> Cut | None:
    last = len(lines) - 1
    around = _around(tokens, last)
    if last <= chunk.lead:
        return None
    if not around:
        return Cut(last, Chunk(_joined(lines[last:]), spaced=True))
    leaf = around[-1]
    if leaf.type == "fence" and last > _start(leaf) + leaf.content.count("\n"):
        return None  # The closing fence is copied with the line above it.
    if leaf.type == "fence" and len(leaf.content) < _SPLIT_STRINGS_FROM:
        # A lexer that started inside a string would take code for text, and text for code.
        first = max(_start(leaf) + 1, chunk.lead)
        while _in_string(_joined(lines[first:last])):
            last -= 1
        if last <= first:
            return None
    openers = {_start(token) for token in around if token.type not in _LISTS}
    in_table = leaf.type == "table_open"
    if in_table:
        openers.add(_start(leaf) + 1)
    if is_blank(lines[last - 1]):
        openers.add(last - 1)
    lead = [lines[number] for number in sorted(openers) if number < last]
    rest = Chunk(_joined([*lead, *lines[last:]]), len(lead))
    again = _around(parse_blocks(rest.source), len(lead))
    if _shape(again, len(lead)) != _shape(around, last) or (in_table and last < _start(leaf) + 2):
        return None
    return Cut(last, rest, in_table)


def _around(tokens: "Sequence[Token]", line: int) -> "list[Token]":
    """The blocks that hold a line, outermost first."""
    return [
        token
        for token in tokens
        if token.map and token.map[0] <= line < token.map[1] and token.type not in _TABLE_PARTS
    ]


def _shape(around: "list[Token]", line: int) -> list[tuple[str, bool]]:
    return [(token.type, token.type in _LISTS or _start(token) == line) for token in around]


def _in_string(code: str) -> bool:
    return bool(code.count('"""') % 2) or code.rfind("/*") > code.rfind("*/")


def _start(token: "Token") -> int:
    return token.map[0] if token.map else 0


def _joined(lines: Sequence[str]) -> str:
    return "".join([f"{line}\n" for line in lines])
