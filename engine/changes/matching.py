"""Which lines of two texts differ, cut where a reader would cut them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from engine.line_diff import MOST_LINES, Matcher
from engine.protocol.review import Hunk

_LONGEST_SLIDE = 50


def hunks_between(old: list[str], new: list[str]) -> tuple[Hunk, ...]:
    """Lines that occur once in each are matched first, so that braces and blanks do not lead."""
    found: list[Hunk] = []
    for (a, b), (a_end, b_end) in pairwise([(-1, -1), *_anchors(old, new), (len(old), len(new))]):
        if a_end - a > 1 or b_end - b > 1:
            found += _within(old, new, Hunk(a + 1, a_end, b + 1, b_end))
    for at, hunk in enumerate(found):
        above = hunk.old - (found[at - 1].old_end + 1 if at else 0)
        below = (found[at + 1].old - 1 if at + 1 < len(found) else len(old)) - hunk.old_end
        found[at] = _slid(old, new, hunk, above, below)
    return tuple(found)


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run of unique lines that both have in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    pairs = [(at, places[line]) for at, line in enumerate(old) if line in places]
    ends: list[int] = []  # for each length, the least place in `new` at which a run of it ends
    lengths = []
    for _, place in pairs:
        lengths.append(length := bisect_left(ends, place))
        ends[length : length + 1] = [place]
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def _within(old: list[str], new: list[str], gap: Hunk) -> Iterator[Hunk]:
    a, a_end, b, b_end = gap
    while a < a_end and b < b_end and old[a] == new[b]:
        a, b = a + 1, b + 1
    while a < a_end and b < b_end and old[a_end - 1] == new[b_end - 1]:
        a_end, b_end = a_end - 1, b_end - 1
    before, after = old[a:a_end], new[b:b_end]
    shares_words = any(line.strip() for line in set(before).intersection(after))
    if shares_words and max(len(before), len(after)) <= MOST_LINES:
        for kind, i, i_end, j, j_end in Matcher(before, after).get_opcodes():
            if kind != "equal":
                yield Hunk(a + i, a + i_end, b + j, b + j_end)
    elif before or after:
        yield Hunk(a, a_end, b, b_end)


def _slid(old: list[str], new: list[str], hunk: Hunk, above: int, below: int) -> Hunk:
    """Lines that were only added or only removed can often stand a little higher or lower."""
    if hunk.old < hunk.old_end and hunk.new < hunk.new_end:
        return hunk
    lines, start, end = (new, *hunk[2:]) if hunk.old == hunk.old_end else (old, *hunk[:2])
    up = down = 0
    while up < min(above, _LONGEST_SLIDE) and lines[start - up - 1] == lines[end - up - 1]:
        up += 1
    while down < min(below, _LONGEST_SLIDE) and lines[start + down] == lines[end + down]:
        down += 1

    def awkwardness(by: int) -> tuple[bool, int, int]:
        first = lines[start + by]
        return not first.strip(), len(first) - len(first.lstrip()), -by

    by = min(range(-up, down + 1), key=awkwardness)
    return Hunk._make(at + by for at in hunk)
