"""What a call that missed is told: the nearest path, or the nearest text and how it differs."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from engine.decoding import BOM, as_shown
from engine.masking.files import is_private_key
from engine.tools.tool import Context, ToolError
from engine.tools.walk import project_files
from engine.tools.workspace import real

_SEARCHED_FILES = 50_000
_COMPARED_CHARS = 400  # of a line
_SEARCHED_CHARS = 100_000  # of a line, for a part of it
_COMPARED_LINES = 200
_QUOTED_LINES = 12
_QUOTED_CHARS = 200
_LINE_NUMBER = re.compile(r" *\d+[\t:→|]")


def no_such_path(name: str, context: Context, advice: str = "") -> ToolError:
    """Blocking."""
    near = list(islice(_near_paths(real(context.workspace.locate(name)), context), 3))
    hint = f"Did you mean {' or '.join(map(context.workspace.show, near))}?" if near else ""
    return ToolError(" ".join(filter(None, [f"{name} does not exist.", hint, advice])))


def _near_paths(missing: Path, context: Context) -> Iterator[Path]:
    """Only the project's are named: looking elsewhere would have needed a yes."""
    from rapidfuzz import fuzz, process

    root = next((r for r in context.workspace.roots if missing.is_relative_to(r)), None)
    wanted = str(missing.relative_to(root) if root else missing).lower()
    root = root or context.workspace.cwd
    names = set(islice(project_files(root), _SEARCHED_FILES))
    folders = names
    while folders := {os.path.dirname(name) for name in folders} - {""}:
        names = names | folders
    if missing.parent.is_relative_to(root) and missing.parent.is_dir():  # it may be ignored
        names |= {str(each.relative_to(root)) for each in missing.parent.iterdir()}
    bases = {name: os.path.basename(name).lower() for name in sorted(names)}
    stem = os.path.splitext(base := os.path.basename(wanted))[0]
    alike = process.extract(base, bases, scorer=fuzz.ratio, score_cutoff=75, limit=None)
    scores = {name: 80.0 for name, its in bases.items() if os.path.splitext(its)[0] == stem}
    scores |= {name: score for _, score, name in alike}
    scores = {name: score + fuzz.ratio(wanted, name.lower()) for name, score in scores.items()}
    best = max(scores.values(), default=0)
    for name in sorted(scores, key=lambda name: -scores[name]):
        if scores[name] >= best - 10 and root / name != missing and not context.hidden(root / name):
            yield root / name


def nearest_text(wanted: str, text: str, path: Path, context: Context) -> str:
    """For text that is not in the file at `path`. Blocking."""
    wanted_lines = wanted.strip("\n").split("\n")
    if all(map(_LINE_NUMBER.match, wanted_lines)):
        bare = "\n".join(_LINE_NUMBER.sub("", line, count=1) for line in wanted_lines)
        if bare.strip() and bare in text.replace("\r\n", "\n"):
            return "Leave out the line numbers, which are no part of the file."
    if not (wanted.strip() and _may_quote(real(path), context)):
        return "Read the file and copy the text from it."
    # Masked first, or naming a difference could spell out a secret.
    context.masker.look([path])
    lines = re.split(r"\r?\n", context.masker.mask(as_shown(text).removeprefix(BOM)))
    if (start := _nearest_start(wanted_lines[:_COMPARED_LINES], lines)) is None:
        return "Nothing there is like it. Read the file again."
    found = lines[start : start + len(wanted_lines)]
    at, column, difference = _first_difference(wanted_lines, found)
    first = max(0, min(at - _QUOTED_LINES // 2, len(found) - _QUOTED_LINES))
    quoted = "\n".join(
        f"{start + index + 1}\t{_around(found[index], column if index == at else 0)}"
        for index in range(first, min(len(found), first + _QUOTED_LINES))
    )
    return f"The nearest text is:\n{quoted}\nIn line {start + at + 1}, {difference}."


def _may_quote(path: Path, context: Context) -> bool:
    """A miss is answered before any ask, so it shows only what `read` would show unasked."""
    guarded = context.hidden(path) or context.asks_first(path) or is_private_key(path)
    return context.workspace.holds(path) and not guarded


def _nearest_start(wanted: Sequence[str], lines: Sequence[str]) -> int | None:
    from rapidfuzz import fuzz, process

    ours = [line.strip()[:_COMPARED_CHARS] for line in wanted]
    if len(ours) == 1:  # It may be any part of a line.
        long = {
            at: line[:_SEARCHED_CHARS] for at, line in enumerate(lines) if len(line) > len(ours[0])
        }
        part = process.extractOne(ours[0], long, scorer=fuzz.partial_ratio, score_cutoff=70)
        whole = process.extractOne(ours[0], lines, scorer=fuzz.ratio, processor=str.strip)
        best = max(filter(None, (whole, part)), key=lambda found: found[1], default=None)
        return int(best[2]) if best and best[1] >= 60 else None
    theirs = [line.strip()[:_COMPARED_CHARS] for line in lines]
    starts = {
        max(0, at - index)
        for index in sorted(range(len(ours)), key=lambda index: -len(ours[index]))[:5]
        for _, _, at in process.extract(ours[index], theirs, scorer=fuzz.ratio, limit=10)
    }
    joined, size = "\n".join(ours), len(ours)
    # The first line counts extra, so that a missing line is found as such and not as a shift.
    scores = {
        at: fuzz.ratio(joined, "\n".join(theirs[at : at + size])) + 15 * (theirs[at] == ours[0])
        for at in sorted(starts)
    }
    start = max(scores, key=lambda at: scores[at])
    return start if scores[start] >= 55 else None


def _first_difference(wanted: Sequence[str], found: Sequence[str]) -> tuple[int, int, str]:
    """Its line among `found`, its column, and what it is."""
    for at, (ours, theirs) in enumerate(zip(wanted, found, strict=False)):
        # The text may begin and end inside a line.
        last = len(wanted) - 1
        if ours == theirs or (last and at == 0 and theirs.endswith(ours)):
            continue
        if last and at == last and theirs.startswith(ours):
            continue
        if ours.strip() == theirs.strip():
            return at, 0, _whitespace_difference(ours, theirs)
        if found[at + 1 : at + 2] == [ours] or not theirs.strip():
            return at, 0, "the file has a line that you left out"
        if wanted[at + 1 : at + 2] == [theirs] or not ours.strip():
            return at, 0, f"you have a line that the file has not: {ours[:60]!r}"
        return at, *_character_difference(ours, theirs, partial=not last)
    if len(found) < len(wanted):
        return len(found) - 1, 0, "the file ends, but your text goes on"
    return 0, 0, "the text is the same, but for the line breaks around it"


def _whitespace_difference(ours: str, theirs: str) -> str:
    indents = [line[: len(line) - len(line.lstrip())] for line in (theirs, ours)]
    if indents[0] != indents[1]:
        return "the indentation differs: the file has {} where you have {}".format(
            *map(_named, indents)
        )
    ends = (_named(line[len(line.rstrip()) :]) for line in (theirs, ours))
    return "the whitespace at the end differs: the file has {} where you have {}".format(*ends)


def _character_difference(ours: str, theirs: str, partial: bool) -> tuple[int, str]:
    from rapidfuzz import fuzz
    from rapidfuzz.distance import Levenshtein

    ours, start = ours[:_SEARCHED_CHARS], 0
    if partial and len(theirs) > len(ours):
        place = fuzz.partial_ratio_alignment(ours[:_COMPARED_CHARS], theirs[:_SEARCHED_CHARS])
        start = max(0, place.dest_start - 20) if place else 0
    theirs = theirs[start : start + len(ours) + 40]
    changes = [each for each in Levenshtein.opcodes(ours, theirs) if each.tag != "equal"]
    inner = [c for c in changes if c.tag != "insert" or 0 < c.src_start < len(ours)]
    if not (changes := inner if partial and inner else changes):
        return start, "the end of the line differs"
    change = changes[0]
    mine, its = ours[change.src_start : change.src_end], theirs[change.dest_start : change.dest_end]
    if (mine + its).isascii() and (mine + its).strip():  # Whole words read better than letters.
        mine = _word_at(ours, change.src_start, change.src_end)
        its = _word_at(theirs, change.dest_start, change.dest_end)
    column = start + change.dest_start
    return column, f"column {column + 1}, the file has {_named(its)} where you have {_named(mine)}"


def _word_at(line: str, start: int, end: int) -> str:
    before, after = re.search(r"\w*$", line[:start][-30:]), re.match(r"\w*", line[end:])
    assert before and after
    return (before[0] + line[start:end] + after[0])[:60]


def _named(text: str) -> str:
    if not text:
        return "nothing"
    if kind := {" ": "space", "\t": "tab"}.get("".join(set(text))):
        return f"{len(text)} {kind}{'s' * (len(text) > 1)}"
    odd = [char for char in dict.fromkeys(text) if not char.isascii()][:3]
    names = ", ".join(f"U+{ord(char):04X} {unicodedata.name(char, '')}".strip() for char in odd)
    shown = f"`{text[:60]}`" if text.isprintable() else repr(text[:60])
    return f"{shown} ({names})" if names else shown


def _around(line: str, column: int) -> str:
    start = max(0, min(column - _QUOTED_CHARS // 2, len(line) - _QUOTED_CHARS))
    end = start + _QUOTED_CHARS
    return "[...]" * bool(start) + line[start:end] + "[...]" * (end < len(line))
