"""Unified diffs, at a cost that follows the part that differs."""

import re
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

MOST_LINES = 20_000  # comparing takes a bit of memory for each pair of lines
_CONTEXT = 3


def shared_start(ours: str, theirs: str) -> int:
    """How many characters both begin with."""
    low, high = 0, min(len(ours), len(theirs))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if ours[low:middle] == theirs[low:middle] else (low, middle - 1)
    return low


def hunks(old: str, new: str) -> str:
    """A unified diff without its two lines of file names."""
    if old == new:
        return ""
    start = _margin(old, shared_start(old, new))
    skipped, old, new = old.count("\n", 0, start), old[start:], new[start:]
    end = _end_margin(old, new)
    old, new = old[: len(old) - end], new[: len(new) - end]
    sizes = [text.count("\n") + (text[-1:] not in ("", "\n")) for text in (old, new)]
    if max(sizes) > MOST_LINES:
        was, now = (_range(skipped, size) for size in sizes)
        return f"@@ -{was} +{now} @@\n{_marked('-', old)}{_marked('+', new)}"
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old, new))
    return "".join(_compared(before, after, skipped))


def _margin(text: str, at: int) -> int:
    """Where the context of a change at this place begins."""
    for _ in range(_CONTEXT + 1):
        if (at := text.rfind("\n", 0, at)) < 0:
            break
    return at + 1


def _end_margin(old: str, new: str) -> int:
    """How many characters follow the last change and its context."""
    first = shared_start(old, new)
    at = len(old) - shared_start(old[first:][::-1], new[first:][::-1])
    for _ in range(_CONTEXT + 1):
        if not (at := old.find("\n", at) + 1):
            return 0
    return len(old) - at


class Matcher(SequenceMatcher[str]):
    """difflib's own search for matches can take minutes."""

    def __init__(self, before: list[str], after: list[str]) -> None:
        from rapidfuzz.distance import Indel

        super().__init__()
        numbers = {line: number for number, line in enumerate(before + after)}
        edits = Indel.opcodes([numbers[line] for line in before], [numbers[line] for line in after])
        self._blocks = [Match(block.a, block.b, block.size) for block in edits.as_matching_blocks()]

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def _compared(before: list[str], after: list[str], skipped: int) -> Iterator[str]:
    for group in Matcher(before, after).get_grouped_opcodes(_CONTEXT):
        (_, a, _, b, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        yield f"@@ -{_range(skipped + a, a_end - a)} +{_range(skipped + b, b_end - b)} @@\n"
        for kind, a, a_end, b, b_end in group:
            yield _marked(" " if kind == "equal" else "-", "".join(before[a:a_end]))
            if kind != "equal":
                yield _marked("+", "".join(after[b:b_end]))


def _range(start: int, size: int) -> str:
    return str(start + 1) if size == 1 else f"{start + bool(size)},{size}"


def _marked(mark: str, lines: str) -> str:
    if not lines:
        return ""
    ending = "\n" if lines.endswith("\n") else "\n\\ No newline at end of file\n"
    return mark + lines.removesuffix("\n").replace("\n", f"\n{mark}") + ending
