"""Two versions of a file as lines, and the file with some of its hunks taken back. Blocking."""

import re
import stat
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from engine.changes.listing import Side, git_mode, version_of
from engine.changes.matching import hunks_between
from engine.decoding import BOM, UTF8, as_shown, codec_for, decode_exactly, encode
from engine.errors import TillerError
from engine.protocol.review import CONTEXT, Comparison, Hunk

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class _Text(NamedTuple):
    body: str = ""
    codec: str = UTF8
    mark: str = ""

    @property
    def ends(self) -> str:
        crlf, all_ends = self.body.count("\r\n"), self.body.count("\n")
        return "" if not all_ends else "LF" if not crlf else "CRLF" if crlf == all_ends else "mixed"

    @property
    def encoding(self) -> str:
        return self.codec.upper() + " with a BOM" * bool(self.mark)


def _text_of(side: Side | None) -> _Text | None:
    """None if it is not text, or was not read."""
    if not side:
        return _Text()
    if side.data is None:
        return None
    try:
        text = decode_exactly(side.data, codec := codec_for(side.data), "")
    except TillerError:
        return None
    return None if "\0" in text else _Text(text.removeprefix(BOM), codec, BOM * (text[:1] == BOM))


class Compared:
    """A change of all line ends, or of the encoding, is a remark and hides no other change."""

    def __init__(self, name: str, old: Side | None, new: Side | None) -> None:
        self.name, self.old, self.new = name, old, new
        before, after = _text_of(old), _text_of(new)
        self.is_text = bool(before and after)
        self._was, self._now = (before, after) if before and after else (_Text(), _Text())
        self._unified = "mixed" not in (self._was.ends, self._now.ends)
        self.texts = [
            text.body.replace("\r\n", "\n") if self._unified else text.body
            for text in (self._was, self._now)
        ]

    @cached_property
    def lines(self) -> list[list[str]]:
        return [_LINE.findall(text) for text in self.texts]

    @cached_property
    def hunks(self) -> tuple[Hunk, ...]:
        return hunks_between(*self.lines)

    @property
    def differs(self) -> bool:
        old, new = self.old, self.new
        if not (old and new):
            return old is not new
        same = old.data == new.data if old.data is not None else old.id == new.id
        return not same or git_mode(old) != git_mode(new)

    @property
    def remarks(self) -> list[str]:
        old, new, was, now = self.old, self.new, self._was, self._now
        sides = [side for side in (old, new) if side]
        found = [*dict.fromkeys(side.problem for side in sides if side.problem)]
        if not (found or self.is_text):
            sizes = dict.fromkeys(f"{len(side.data or b''):,}" for side in sides)
            found.append(f"A binary file of {', and then '.join(sizes)} bytes.")
        if any(stat.S_ISLNK(side.mode) for side in sides):
            found.append("A symbolic link, shown as the path that it leads to.")
        if len(sides) == 1 and sides[0].data == b"":
            found.append("An empty file.")
        if old and new:
            if git_mode(old) != git_mode(new):
                found.append(f"Its mode changed from {git_mode(old):o} to {git_mode(new):o}.")
            if {was.ends, now.ends} == {"LF", "CRLF"}:
                found.append(f"Its line ends changed from {was.ends} to {now.ends}.")
            if was.encoding != now.encoding:
                found.append(f"Its encoding changed from {was.encoding} to {now.encoding}.")
        return found

    def shown(self) -> Comparison:
        old, new = map(as_shown, self.texts)
        version = version_of(self.old, self.new)
        return Comparison(self.name, version, old, new, self.hunks, tuple(self.remarks))

    def mentions(self, needle: str) -> bool:
        """In a hunk or its context. `needle` is in lower case."""
        if not any(needle in text.lower() for text in self.texts):
            return False
        old, new = self.lines
        return any(
            needle in "".join(old[a:a_end] + new[max(b - CONTEXT, 0) : b_end + CONTEXT]).lower()
            for a, a_end, b, b_end in self.hunks
        )

    def without(self, numbers: Collection[int]) -> bytes:
        """The new side with these hunks taken back, in its own encoding and line ends."""
        old, lines = self.lines[0], list(self.lines[1])
        for number in sorted(numbers, reverse=True):
            a, a_end, b, b_end = self.hunks[number]
            lines[b:b_end] = old[a:a_end]
        text = "".join(lines)
        if self._unified and (self._now.ends or self._was.ends) == "CRLF":
            text = text.replace("\n", "\r\n")
        return encode(self._now.mark + text, self._now.codec, self.name)
