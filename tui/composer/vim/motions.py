"""Where Vim's motions and text objects lead in a text."""

import re
from itertools import groupby
from typing import Literal, NamedTuple

from tui.composer.readline import in_word, left_of, right_of

_BRACKETS = {key: keys[:2] for keys in ("()b", "[]", "{}B", "<>") for key in keys}


class Target(NamedTuple):
    at: int
    takes: Literal["up to", "through", "lines"] = "up to"  # for an operator


def line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def line_end(text: str, at: int) -> int:
    return end if (end := text.find("\n", at)) >= 0 else len(text)


def first_word(text: str, at: int) -> int:
    end = line_end(text, at)
    return end - len(text[line_start(text, at) : end].lstrip())


def target(text: str, at: int, motion: str, count: int | None) -> Target | None:
    """None if the motion leads nowhere."""
    start, end, times = line_start(text, at), line_end(text, at), count or 1
    row = text.count("\n", 0, at)
    match motion:
        case "h" | "l" | " ":
            step = left_of if motion == "h" else right_of
            for _ in range(times):
                at = min(max(step(text, at), start), end)
            return Target(at)
        case "0" | "^":
            return Target(start if motion == "0" else first_word(text, at))
        case "$":
            return Target(line_end(text, _on_line(text, row + times - 1).at))
        case "_":
            return _on_line(text, row + times - 1)
        case "j" | "k":
            there = _on_line(text, row + (times if motion == "j" else -times))
            return None if start <= there.at <= end else there
        case "gg" | "G":
            return _on_line(text, times - 1 if count or motion == "gg" else len(text))
        case "w" | "W" | "b" | "B" | "e" | "E" | "ge" | "gE":
            return _by_words(text, at, motion, times)
        case "%":
            return _other_bracket(text, at)
    return _to_character(text, at, motion[0], motion[1:], times)


def word_ends(text: str, at: int, motion: str, times: int) -> int:
    """What `cw` changes: unlike `dw`, it keeps the space after the last word."""
    ends = [end for _, end in _words(text, motion.isupper()) if end > at]
    return ends[:times][-1]


def text_object(text: str, at: int, around: bool, kind: str) -> tuple[int, int] | None:
    if kind in "wW":
        return _word_object(text, at, around, kind == "W")
    if kind in "\"'`":
        pairs = re.compile(rf"{kind}(?:\\.|[^{kind}\\])*{kind}")
        found = pairs.finditer(text, line_start(text, at), line_end(text, at))
        if not (span := next((each.span() for each in found if each.end() > at), None)):
            return None
        return _with_space(text, *span) if around else (span[0] + 1, span[1] - 1)
    if not (pair := _BRACKETS.get(kind)):
        return None
    opener = _unmatched(text, at - (text[at : at + 1] == pair[1]), pair[::-1], -1)
    opener = text.find(pair[0], at) if opener is None else opener
    if opener < 0 or (closer := _unmatched(text, opener + 1, pair, 1)) is None:
        return None
    return (opener, closer + 1) if around else (opener + 1, closer)


def _on_line(text: str, row: int) -> Target:
    above = text.split("\n")[:-1][: max(row, 0)]
    return Target(first_word(text, sum(len(line) + 1 for line in above)), "lines")


def _words(text: str, big: bool) -> list[tuple[int, int]]:
    def kind(character: str) -> int:
        return 0 if character.isspace() else 1 + (big or in_word(character) or character == "_")

    spans, at = [], 0
    for is_word, run in groupby(text, kind):
        start, at = at, at + len(list(run))
        if is_word:
            spans.append((start, at))
    return spans


def _by_words(text: str, at: int, motion: str, times: int) -> Target:
    words, to_end = _words(text, motion[-1].isupper()), motion[-1] in "eE"
    stops = [left_of(text, end) if to_end else start for start, end in words]
    if not to_end:  # An empty line counts as a word.
        stops = sorted([*stops, *(each.start() for each in re.finditer(r"(?m)^\n", text))])
    if motion in "wWeE":
        ahead = [*(stop for stop in stops if stop > at), len(text)]
    else:
        ahead = [*(stop for stop in reversed(stops) if stop < at), 0]
    return Target(ahead[:times][-1], "through" if to_end else "up to")


def _to_character(text: str, at: int, how: str, wanted: str, times: int) -> Target | None:
    forwards = how.islower()
    way = range(at + 1, line_end(text, at)) if forwards else range(line_start(text, at), at)[::-1]
    if len(found := [each for each in way if text[each] == wanted]) < times:
        return None
    short = {"t": left_of, "T": right_of}.get(how)
    there = short(text, found[times - 1]) if short else found[times - 1]
    return Target(there, "through" if forwards else "up to")


def _other_bracket(text: str, at: int) -> Target | None:
    if not (found := re.compile(r"[][(){}]").search(text, at, line_end(text, at))):
        return None
    step = 1 if found[0] in "([{" else -1
    other = _unmatched(text, found.start() + step, _BRACKETS[found[0]][::step], step)
    return None if other is None else Target(other, "through")


def _unmatched(text: str, at: int, pair: str, step: int) -> int | None:
    """The next of the pair's second bracket that no first one on the way accounts for."""
    depth = 0
    for each in range(min(at, len(text) - 1), len(text) if step > 0 else -1, step):
        depth += (text[each] == pair[0]) - (text[each] == pair[1])
        if depth < 0:
            return each
    return None


def _word_object(text: str, at: int, around: bool, big: bool) -> tuple[int, int] | None:
    start, end = line_start(text, at), line_end(text, at)
    for first, last in (span for span in _words(text, big) if start <= span[0] < end):
        if first > at:  # The caret is on the space before this word.
            return start, last if around else first
        if last > at:
            return _with_space(text, first, last) if around else (first, last)
        start = last
    return start, end


def _with_space(text: str, start: int, end: int) -> tuple[int, int]:
    """The space after it, or else that before it."""
    after = len(text) - len(text[end:].lstrip(" \t"))
    return (start, after) if after > end else (len(text[:start].rstrip(" \t")), end)
