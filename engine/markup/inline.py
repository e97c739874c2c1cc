"""Emphasis, code spans and links in one line. Every character of it ends up in one piece.

Underscores, backslashes and entities are always text. Stars are markup only around whole words.
"""

import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

Style = Literal["bold", "italic", "strike", "code", "link", "address"]

_PARTS = re.compile(
    r"""
      (?<![`A-Za-z0-9]) (?P<ticks>`++) (?P<code>.+?) (?<!`) (?P=ticks) (?!`)
    | \$\$ [^$]++ \$\$ | \$ (?=\S) [^$`]++ (?<=\S) \$ (?![A-Za-z0-9])
    | \\\( (?:(?!\\\().)+? \\\) | \\\[ (?:(?!\\\[).)+? \\\] | \\[*`\[~$]
    | (?<![A-Za-z0-9\])]) (?P<image>!)? \[ (?P<label>(?:[^\[\]]|\[[^\[\]]*+\])*+) \]
      (?P<address> \( (?P<url> <[^<>]++> | (?=[^\s)]*[./:\#]) (?:[^\s()]|\([^\s()]*+\))++ )
      (?:\ "[^"]*+")? \) )
    | (?P<run>\*+|~~+)
    """,
    re.VERBOSE | re.DOTALL,
)
_UNSPACED = re.compile("[\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef]")
_STYLES: dict[str, tuple[Style, ...]] = {
    "*": ("italic",),
    "**": ("bold",),
    "***": ("bold", "italic"),
    "~~": ("strike",),
}
_MOST_OPEN = 8


class Piece(NamedTuple):
    source: str
    shown: str
    styles: frozenset[Style] = frozenset()
    url: str = ""
    scope: tuple[int, int] = (0, 0)  # of markup: the part of the line's source that it belongs to


class _Marked(NamedTuple):
    """A part of the line, such as `**a**`. What is inside its marks has its styles."""

    start: int
    inner_start: int
    inner_end: int
    end: int
    styles: tuple[Style, ...]
    url: str = ""
    shown: tuple[str, str] = ("", "")  # in place of its marks


def pieces(line: str) -> list[Piece]:
    marked = sorted(_find(line, 0, len(line)), key=lambda each: (-each.start, each.end))
    edges = sorted({0, len(line), *(edge for each in marked for edge in each[:4])})
    around: list[_Marked] = []
    found = []
    for start, end in pairwise(edges):
        around = [each for each in around if each.end > start]
        while marked and marked[-1].start <= start:
            around.append(marked.pop())
        source = line[start:end]
        inside = [each for each in around if each.inner_start <= start < each.inner_end]
        styles = frozenset(style for each in inside for style in each.styles)
        piece = Piece(source, source, styles, next((each.url for each in inside if each.url), ""))
        if owner := next((each for each in around if each not in inside), None):
            shown = owner.shown[start >= owner.inner_end]
            piece = piece._replace(shown=shown, scope=(owner.start, owner.end))
        found.append(piece)
    return found


def _find(line: str, start: int, end: int) -> Iterator[_Marked]:
    unclosed: deque[tuple[int, str]] = deque(maxlen=_MOST_OPEN)
    for part in _PARTS.finditer(line, start, end):
        if code := part["code"]:
            padded = code[0] == code[-1] == " " and bool(code.strip())
            inner = part.start("code") + padded, part.end("code") - padded
            yield _Marked(part.start(), *inner, part.end(), ("code",))
        elif part["url"] and (part["label"] or part["image"]):
            yield from _link(line, part)
        elif part["run"] in _STYLES:
            yield from _emphasis(line, part.start(), part["run"], unclosed)


def _link(line: str, part: re.Match[str]) -> Iterator[_Marked]:
    """A label can claim to be any address, so the real one is shown too."""
    url, label, (address, end) = part["url"].strip("<>"), part["label"], part.span("address")
    said = part["address"] == f"({label})" or url.startswith("data:")
    before, after = (f"[image{': ' * bool(label)}", "]") if part["image"] else ("", "")
    marks = before, after + " " * (not said)
    yield _Marked(
        part.start(), *part.span("label"), end if said else address, ("link",), url, marks
    )
    if not said:
        yield _Marked(address, address, end, end, ("address",))
    yield from _find(line, *part.span("label"))


def _emphasis(line: str, at: int, run: str, unclosed: deque[tuple[int, str]]) -> Iterator[_Marked]:
    """Three stars may open or close two kinds of emphasis at once."""
    end = at + len(run)
    before, after = line[max(at - 2, 0) : at].rjust(2), line[end : end + 2].ljust(2)
    left = run
    part_of_word = run == "**" and unclosed and line[unclosed[-1][0] + 2 : at].isalpha()
    if part_of_word or _may_close(run, before, after):
        for start, opener in reversed(list(unclosed)):
            marks = min(opener, left, key=len)
            fits = opener == left or ("***" in (opener, run) and opener[0] == run[0])
            inner = start + len(opener)
            if left and fits and _is_phrase(line[inner:at], marks):
                while unclosed.pop()[0] != start:
                    pass
                if opener != marks:
                    unclosed.append((start, opener[len(marks) :]))
                yield _Marked(inner - len(marks), inner, at, at + len(marks), _STYLES[marks])
                at, left = at + len(marks), left[len(marks) :]
    if left == run and _may_open(run, before[-1], after):
        unclosed.append((at, run))


def _may_open(run: str, before: str, after: str) -> bool:
    if run == "*":
        starts_word = after[0].isalnum() or after[0] in "`[(\"'$~" or not after[0].isascii()
        return starts_word and (before.isspace() or before in "([\"'“‘—（「~")
    if after[0].isspace() or after == "/*" or (before == "/" and not after[0].isalnum()):
        return False
    return not (before.isalnum() or before in ")]") or bool(_UNSPACED.search(before + after[0]))


def _may_close(run: str, earlier: str, after: str) -> bool:
    before = earlier[-1]
    if before.isspace() or before == after[0] == "/":
        return False
    if run == "*":
        goes_on = after[0].isalnum() or after[0] in "([{/_\\" or re.fullmatch(r"\.\w", after)
        return not (goes_on or before in "/_-" or re.search(r"\\\w$", earlier))
    return not after[0].isalnum() or before == ":" or bool(_UNSPACED.search(before + after[0]))


def _is_phrase(text: str, marks: str) -> bool:
    """Unlike the middle of `**/build/**`, or of `*p = (int*)q`."""
    if marks == "*" and (text.count("(") != text.count(")") or text.find(")") < text.find("(")):
        return False
    return bool(text) and not text[0] == text[-1] == "/"
