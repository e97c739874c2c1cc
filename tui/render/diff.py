"""Unified diffs as highlighted lines, in one column or side by side."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby, zip_longest

from msgspec import Struct

from tui.render.code import highlight
from tui.render.lines import BOLD, MUTED, AnyLine, Columns, Ink, Line, Spans, restyled

SIDE_BY_SIDE_FROM = 140  # columns

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_WORD = re.compile(r"\w+|\s+|.")
_NAME = re.compile(r"\w+")
_GIT_HEADERS = ("diff --git ", "index ")
_MODE = re.compile(r"(new file|deleted file|new) mode ")
_LONGEST_COMPARED = 400  # characters
_MOST_COMPARISONS = 200
_FILLS = {"+": "added", "-": "removed", " ": ""}
_SIGNS = {"+": "success", "-": "error", " ": "muted"}


class _Row(Struct, eq=False):
    sign: str  # "+", "-", " ", or else "file" or "remark"
    text: str
    path: str = ""
    old: int = 0
    new: int = 0
    partner: str | None = None  # the line that this one replaces, or is replaced by


_Pair = tuple[_Row | None, _Row | None]


class Diff:
    def __init__(self, unified: str, clean: Callable[[str], str], *, name_files: bool) -> None:
        rows = _parse(unified, clean)
        if not name_files and sum(row.sign == "file" for row in rows) == 1:
            rows = [row for row in rows if row.sign != "file"]
        self._rows, self._pairs = rows, _pair(rows)
        self._digits = len(str(max((max(row.old, row.new) for row in rows), default=0)))
        self.added = sum(row.sign == "+" for row in rows)
        self.removed = sum(row.sign == "-" for row in rows)

    def length(self, wide: bool) -> int:
        return len(self._pairs if self._split(wide) else self._rows)

    def lines(self, start: int, end: int, wide: bool) -> list[AnyLine]:
        if not self._split(wide):
            rows = self._rows[start:end]
            spans = _highlighted(rows)
            return [self._line(row, spans, row.new or row.old) for row in rows]
        pairs = self._pairs[start:end]
        spans = _highlighted(list(dict.fromkeys(row for pair in pairs for row in pair if row)))
        lines: list[AnyLine] = []
        for old, new in pairs:
            left = self._line(old, spans, old.old) if old else Line()
            right = self._line(new, spans, new.new) if new else Line()
            whole = old and old.sign not in _FILLS
            lines.append(left if whole else Columns((left, right), divider="│"))
        return lines

    def _split(self, wide: bool) -> bool:
        # With only additions or only removals, one side would stand empty.
        return wide and self.added > 0 and self.removed > 0

    def _line(self, row: _Row, spans: dict[_Row, Spans], number: int) -> Line:
        if row.sign == "file":
            return Line(((row.text, BOLD),), fit="cells")
        if row.sign == "remark":
            return Line(((row.text, MUTED),), fit="cells")
        fill = _FILLS[row.sign]
        sign = (f"{row.sign} ", Ink(_SIGNS[row.sign], fill, bold=bool(fill)))
        label = Ink("muted", fill)
        return Line(
            _with_changed_words(row, spans[row]),
            first=((f" {number:>{self._digits}} ", label), sign),
            rest=((" " * (self._digits + 4), label),),
            fill=fill,
            fit="cells",
        )


def _parse(unified: str, clean: Callable[[str], str]) -> list[_Row]:
    rows: list[_Row] = []
    path = named = ""
    old = new = old_end = new_end = 0
    for raw in unified.removesuffix("\n").split("\n"):
        raw = raw.removesuffix("\r")
        sign = raw[:1] or " "
        if sign in _FILLS and (old < old_end or new < new_end):
            numbers = (old * (sign != "+"), new * (sign != "-"))
            rows.append(_Row(sign, clean(raw[1:]), path, *numbers))
            old, new = old + (sign != "+"), new + (sign != "-")
        elif hunk := _HUNK.match(raw):
            old, old_count, new, new_count = (int(group or 1) for group in hunk.groups())
            old_end, new_end = old + old_count, new + new_count
            if rows and rows[-1].sign != "file":
                rows.append(_Row("remark", "  ⋯"))
        elif raw.startswith(("--- ", "+++ ")):
            name = clean(raw[4:].split("\t")[0])
            if name != "/dev/null":
                path = name.removeprefix("a/" if sign == "-" else "b/")
            if sign == "+":
                rows.append(_Row("file", path))
        elif raw.startswith(_GIT_HEADERS):
            if raw.startswith("diff"):
                named = raw.rpartition(" b/")[2]
                rows += [_Row("remark", "")] * bool(rows)
        elif _MODE.match(raw):  # all that git says of an empty file, or of a change of mode
            rows.append(_Row("remark", clean(f"{raw}: {named}")))
        elif raw:
            rows.append(_Row("remark", clean(raw)))
    return rows


def _pair(rows: Sequence[_Row]) -> list[_Pair]:
    pairs: list[_Pair] = []
    for changed, group in groupby(rows, key=lambda row: row.sign in ("+", "-")):
        run = list(group)
        if not changed:
            pairs += [(row, row) for row in run]
            continue
        for old, new in _matched(*([row for row in run if row.sign == sign] for sign in "-+")):
            if old and new:
                old.partner, new.partner = new.text, old.text
            pairs.append((old, new))
    return pairs


def _matched(old: list[_Row], new: list[_Row]) -> list[_Pair]:
    """Line up the two most alike lines, then those above them and those below."""
    if 1 < len(old) * len(new) <= _MOST_COMPARISONS:
        before, after = ([set(_NAME.findall(row.text)) for row in side] for side in (old, new))
        likeness, left, right = max(
            (len(one & other) / max(len(one | other), 1), left, right)
            for left, one in enumerate(before)
            for right, other in enumerate(after)
        )
        if likeness >= 0.5:
            above = _matched(old[:left], new[:right])
            return [*above, (old[left], new[right]), *_matched(old[left + 1 :], new[right + 1 :])]
    return list(zip_longest(old, new))


def _highlighted(rows: Sequence[_Row]) -> dict[_Row, Spans]:
    """Each side is lexed as a whole, so that a string may span lines."""
    spans: dict[_Row, Spans] = {}
    for path, group in groupby(rows, key=lambda row: row.path):
        hunk = list(group)
        for sign in "-+":
            if side := [row for row in hunk if row.sign in (sign, " ")]:
                code = "\n".join(row.text for row in side)
                spans.update(zip(side, highlight(code, path), strict=True))
    return spans


def _with_changed_words(row: _Row, spans: Spans) -> Spans:
    if row.partner is None or max(len(row.text), len(row.partner)) > _LONGEST_COMPARED:
        return spans
    from difflib import SequenceMatcher

    added = row.sign == "+"
    mine, theirs = _WORD.findall(row.text), _WORD.findall(row.partner)
    old, new = (theirs, mine) if added else (mine, theirs)
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    if matcher.ratio() < 0.5:  # a rewrite: marking nearly every word says nothing
        return spans
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if change != "equal":
            words = (new_start, new_end) if added else (old_start, old_end)
            start, end = (sum(map(len, mine[:word])) for word in words)
            spans = tuple(restyled(spans, start, end, f"{_FILLS[row.sign]}_word"))
    return spans
