"""Folds the parts of a long output that only repeat what came before, but for their numbers."""

import re
from collections import Counter
from itertools import groupby

_TIMES_SHOWN = 3
_CONTEXT = 3  # lines kept on each side of what is new
_SHORTEST_FOLD = 10
_VARYING = re.compile(r"0x[\da-f]+|\b[\da-f]{7,}\b|\btest[\w-]*(?:\[[^\]\n]{0,200}\])?|\d+", re.I)
_RULING = re.compile(r"([^\w\n]|_)\1+")


def _shapes(text: str) -> list[str]:
    return _RULING.sub(r"\1", _VARYING.sub("0", text)).split("\n")


def fold_repeats(text: str) -> str:
    """A line unlike all before it always stays, and so does a list of bare numbers."""
    lines = text.split("\n")
    times: Counter[str] = Counter()
    repeats = []
    for line, shape in zip(lines, _shapes(text), strict=True):
        times[shape] += 1
        repeats.append((times[shape] > _TIMES_SHOWN, line))
    kept: list[str] = []
    for repeated, group in groupby(repeats, lambda pair: pair[0]):
        run = [line for _, line in group]
        middle = run[_CONTEXT:-_CONTEXT]
        if repeated and len(middle) >= _SHORTEST_FOLD and re.search(r"[^\W\d]", "".join(middle)):
            run[_CONTEXT:-_CONTEXT] = [f"[... {len(middle):,} more lines like those above ...]"]
        kept += run
    return "\n".join(kept)
