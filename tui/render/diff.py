"""Unified diffs as highlighted lines, in one column or side by side."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby, product, zip_longest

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
_MOST_COMPARISONS = 900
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

    def first_change(self, wide: bool) -> int:
        rows = [old or new for old, new in self._pairs] if self._split(wide) else self._rows
        return next((at for at, row in enumerate(rows) if row and row.sign in ("+", "-")), 0)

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
            return Line(((row.text, BOLD),))
        if row.sign == "remark":
            return Line(((row.text, MUTED),))
        return code_line(row.sign, spans[row], number, self._digits, row.partner)


def code_line(
    sign: str, spans: Spans, number: int, digits: int, partner: str | None = None
) -> Line:
    """`partner` is the line that this one replaces, or is replaced by."""
    fill = _FILLS[sign]
    label = Ink("muted", fill)
    return Line(
        spans if partner is None else _with_changed_words(sign, spans, partner),
        first=(
            (f" {number:>{digits}} ", label),
            (f"{sign} ", Ink(_SIGNS[sign], fill, bold=bool(fill))),
        ),
        rest=((" " * (digits + 2) + "↪ ", label),),
        fill=fill,
        fit="code",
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
        removed, added = ([row for row in run if row.sign == sign] for sign in "-+")
        for left, right in paired([row.text for row in removed], [row.text for row in added]):
            old, new = (
                None if left is None else removed[left],
                None if right is None else added[right],
            )
            if old and new:
                old.partner, new.partner = new.text, old.text
            pairs.append((old, new))
    return pairs


def paired(old: Sequence[str], new: Sequence[str]) -> list[tuple[int | None, int | None]]:
    """Line up the two most alike lines, then those above them and those below."""

    @cache
    def names(text: str) -> set[str]:
        return set(_NAME.findall(text[:_LONGEST_COMPARED]))

    @cache
    def likeness(left: int, right: int) -> float:
        one, other = names(old[left]), names(new[right])
        return len(one & other) / max(len(one | other), 1)

    def within(lefts: range, rights: range) -> list[tuple[int | None, int | None]]:
        if 1 < len(lefts) * len(rights) <= _MOST_COMPARISONS:
            left, right = max(product(lefts, rights), key=lambda pair: likeness(*pair))
            if likeness(left, right) >= 0.5:
                above = within(range(lefts.start, left), range(rights.start, right))
                below = within(range(left + 1, lefts.stop), range(right + 1, rights.stop))
                return [*above, (left, right), *below]
        return list(zip_longest(lefts, rights))

    return within(range(len(old)), range(len(new)))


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


def _with_changed_words(sign: str, spans: Spans, partner: str) -> Spans:
    text = "".join([words for words, _ in spans])
    if max(len(text), len(partner)) > _LONGEST_COMPARED:
        return spans
    from difflib import SequenceMatcher

    added = sign == "+"
    mine, theirs = _WORD.findall(text), _WORD.findall(partner)
    old, new = (theirs, mine) if added else (mine, theirs)
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    if matcher.ratio() < 0.5:  # a rewrite: marking nearly every word says nothing
        return spans
    steps = matcher.get_opcodes()
    for at, (change, old_start, old_end, new_start, new_end) in enumerate(steps):
        between_changes = 0 < at < len(steps) - 1
        if change != "equal" or (between_changes and "".join(old[old_start:old_end]).isspace()):
            words = (new_start, new_end) if added else (old_start, old_end)
            start, end = (sum(map(len, mine[:word])) for word in words)
            spans = tuple(restyled(spans, start, end, f"{_FILLS[sign]}_word"))
    return spans
