"""The blocks of a text, by markdown-it, which is imported at first use."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

DEEPEST = 40  # levels of nesting; a list takes two

_QUOTE = re.compile(r">(?:\s|$)")
_NO_QUOTE = re.compile(r">(?!>?(?:\s|$))")
_HEADING = re.compile(r"#{1,6}\s+[^\s#]")
_ENVIRONMENT = re.compile(r"\\begin(\{[\w*]+\})")
_PLAINLY_MATH = re.compile(r"\\begin|(?:\$\$|\\\[)(?:$|.*[\\=^])")
_UNESCAPED_PIPE = re.compile(r"(?<!\\)\|")
_CELL_END = re.compile(r"\\.|``.+?``|`[^`]+`|\$(?=[^\s\d])[^$]+(?<=\S)\$|(\|)")


def new_parser() -> "MarkdownIt":
    """Besides the usual tokens it makes `math`, whose content is lines to show as they are."""
    from markdown_it import MarkdownIt, rules_block

    def quote(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
        if not _QUOTE.match(_line(state, start)):
            return False
        last, stop = state.lineMax, end if silent else _quote_limit(state, start, end)
        state.lineMax = min(last, stop)  # A paragraph looks here for its end.
        found = rules_block.blockquote(state, start, stop, silent)
        state.lineMax = last
        return found

    def heading(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
        line = _line(state, start)
        found = bool(_HEADING.match(line)) and rules_block.heading(state, start, end, silent)
        if found and not silent:
            opener, text = line.split(maxsplit=1)
            if not text.endswith(f" {opener}"):  # CommonMark drops the last of "## Issue #"
                state.tokens[-2].content = text
        return found

    def table(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
        first = len(state.tokens)
        found = rules_block.table(state, start, end, silent)
        _keep_every_cell(state, state.tokens[first:])
        return found

    # HTML stays text: a terminal can't show it, and models write `Vec<T>` in prose.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": DEEPEST})
    parser.enable("table").disable(["reference", "lheading"])
    rules = parser.block.ruler
    rules.at("blockquote", quote, {"alt": ["paragraph", "blockquote", "list"]})
    rules.at("heading", heading, {"alt": ["paragraph", "blockquote"]})
    rules.at("table", table, {"alt": ["paragraph"]})
    rules.before("paragraph", "math", _math, {"alt": ["paragraph"]})
    return parser


_parser = cache(new_parser)


def parse_blocks(source: str) -> "list[Token]":
    parser = _parser()
    tokens: list[Token] = []
    parser.block.parse(source, parser, {}, tokens)
    return tokens


def code_blocks(markdown: str) -> list[str]:
    """The source of each code block, in order."""
    return [
        token.content.removesuffix("\n")
        for token in parse_blocks(markdown.replace("\r\n", "\n"))
        if token.type in ("fence", "code_block")
    ]


def _line(state: "StateBlock", number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()


def _quote_limit(state: "StateBlock", start: int, end: int) -> int:
    """CommonMark would go on into a line such as `>= 4`, and take its first sign."""
    enders = state.md.block.ruler.getRules("blockquote")
    for number in range(start + 1, end):
        if _NO_QUOTE.match(line := _line(state, number)):
            return number
        if not line or (line[0] != ">" and any(rule(state, number, end, True) for rule in enders)):
            break
    return end


def _math(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    line = _line(state, start)
    if line.count("$$") == 1 and (line.startswith("$$") or line.endswith("$$")):
        closer = "$$"
    elif line.startswith("\\[") or line.endswith("\\["):
        closer = "\\]"
    elif environment := _ENVIRONMENT.match(line):
        closer = f"\\end{environment[1]}"
    else:
        return False
    if state.is_code_block(start) or (closer != "$$" and closer in line):
        return False
    if not silent:
        stop = _math_end(state, start, end, closer)
        token = state.push("math", "", 0)
        token.content = state.getLines(start, stop, state.blkIndent, False)
        token.map, state.line = [start, stop], stop
    return True


def _math_end(state: "StateBlock", start: int, end: int, closer: str) -> int:
    """Only what is plainly maths goes on past a blank line. A reply may still be growing, so
    whether it is ever closed cannot decide that."""
    # Under text and above a gap, `$$` rather closes what began in the middle of a line.
    stray = start > 0 and not state.isEmpty(start - 1) and state.isEmpty(start + 1)
    plainly = _PLAINLY_MATH.match(_line(state, start)) and not (stray and closer == "$$")
    stop = start + 1
    for number in range(stop, end):
        if not (line := _line(state, number)):
            if plainly:
                continue
            return stop
        outside = state.sCount[number] < state.blkIndent or line.startswith("```")
        if outside or (number > stop and _HEADING.match(line)):
            return stop
        stop = number + 1
        if closer in line:
            return stop
    return end


def _keep_every_cell(state: "StateBlock", table: "list[Token]") -> None:
    """A row with more bars than the head would lose its end. Most often they are in code."""
    rows: list[tuple[str, list[Token]]] = []
    for token in table:
        if token.type == "tr_open" and token.map:
            rows.append((_line(state, token.map[0]), []))
        elif token.type == "inline":
            rows[-1][1].append(token)
    for line, cells in rows:
        row = re.sub(r"^\||(?<!\\)\|$", "", line)
        if len(_UNESCAPED_PIPE.findall(row)) < len(cells):
            continue
        bars = [found.start() for found in _CELL_END.finditer(row) if found[1]][: len(cells) - 1]
        texts = [row[bar + 1 : stop] for bar, stop in zip([-1, *bars], [*bars, None], strict=True)]
        for cell, text in zip(cells, texts + [""] * len(cells), strict=False):
            cell.content = text.strip().replace("\\|", "|")
