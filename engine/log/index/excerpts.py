"""The words around a match. FTS5's `snippet` is much slower: it cuts a whole passage up."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice

from engine.log.index.text import readable

_BEFORE, _AFTER = 30, 90  # characters
_NEAR = 60  # characters
_TRIED = 50  # matches of each term, in the search for the place with the most terms near it
_WORD = re.compile(r"[^\W_]+")
_LATIN = (range(0x41, 0x250), range(0x1E00, 0x1F00))  # the index drops these letters' accents


class Excerpter:
    def __init__(self, terms: Sequence[str]) -> None:
        self._spellings: defaultdict[str, str] = defaultdict(str)
        for letter in filter(str.isalpha, map(chr, chain(*_LATIN))):
            self._spellings[_bare(letter)] += letter
        self._patterns = [self._pattern(words) for term in terms if (words := _WORD.findall(term))]

    def cut(self, passage: str) -> str:
        place = self._best_place(passage)
        start, end = max(place - _BEFORE, 0), place + _AFTER
        # Whole words, where the text has spaces.
        if start and (space := passage.find(" ", start, place)) >= 0:
            start = space
        if end < len(passage) and (space := passage.rfind(" ", place + _NEAR, end)) >= 0:
            end = space
        opening = "…" if passage[:start].strip() else ""
        return opening + readable(passage[start:end]) + ("…" if passage[end:].strip() else "")

    def _best_place(self, passage: str) -> int:
        best, most = 0, 0
        for pattern in self._patterns:
            others = [other for other in self._patterns if other is not pattern]
            for match in islice(pattern.finditer(passage), _TRIED):
                start = match.start()
                near = sum(bool(other.search(passage, start, start + _NEAR)) for other in others)
                if near == len(others):
                    return start
                if near >= most:
                    best, most = start, near + 1
        return best

    def _pattern(self, words: Sequence[str]) -> re.Pattern[str]:
        """The look-behind comes second, since a pattern that opens with a class scans faster."""
        first, *rest = (
            r"[\W_]+" if letter == " " else f"[{self._spellings_of(letter)}]"
            for letter in " ".join(words)
        )
        return re.compile(rf"{first}(?<![^\W_].){''.join(rest)}")

    def _spellings_of(self, letter: str) -> str:
        return self._spellings.get(_bare(letter)) or letter + letter.swapcase()


def _bare(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0].lower()
