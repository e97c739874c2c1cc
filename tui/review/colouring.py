"""Syntax colour for any line of a file, at a cost that does not follow the file's length."""

from bisect import bisect_right
from collections.abc import Sequence

from tui.plaintext import visible
from tui.render.code import highlight
from tui.render.lines import Spans

_SHORTEST, _LONGEST = 20, 300  # lines that are lexed together
_BRACKETS = (('"""', '"""'), ("'''", "'''"), ("```", "```"), ("/* ", "*/"), ("/**", "*/"))


class Coloured:
    """It is cut at blank lines outside long strings and comments, where a lexer can start."""

    def __init__(self, lines: Sequence[str], path: str) -> None:
        self._lines, self._path = lines, path
        self._starts = [0]

    def spans(self, number: int) -> Spans:
        starts = self._starts
        while starts[-1] <= number:
            starts.append(self._end_from(starts[-1]))
        at = bisect_right(starts, number)
        start, end = starts[at - 1 : at + 1]
        return highlight(visible("\n".join(self._lines[start:end])), self._path)[number - start]

    def _end_from(self, start: int) -> int:
        awaited = ""
        for at, line in enumerate(self._lines[start : start + _LONGEST], start):
            if awaited:
                awaited = "" if awaited in line else awaited
            elif line:
                for opening, closing in _BRACKETS:
                    if opening in line:
                        awaited = "" if closing in line.partition(opening)[2] else closing
                        break
            elif at - start >= _SHORTEST:
                return at
        return start + _LONGEST
