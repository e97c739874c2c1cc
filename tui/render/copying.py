"""What a copy of some lines holds: their source, with no gutter and no wrapping."""

from collections.abc import Iterable
from typing import NamedTuple

from tui.render.lines import AnyLine, Columns, Line


class Picked(NamedTuple):
    line: AnyLine
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.line.text[self.start : self.end]

    @property
    def whole(self) -> bool:
        return self.text.strip() == self.line.text.strip()


def copied(lines: Iterable[Picked]) -> str:
    """Code alone comes without its fence, and one line alone without its bullet."""
    picked = [each for each in lines if not each.line.chrome or each.line.source is not None]
    worded = [each for each in picked if each.text.strip() and not each.line.chrome]
    if all(isinstance(each.line, Line) and each.line.fill for each in worded):
        texts = [(each, each.text) for each in picked if not each.line.chrome]
    elif len(worded) == 1 and isinstance(worded[0].line, Line):
        return _with_markup(*worded[0], alone=True)
    else:
        # A drag may begin at the end of a line, or end at the start of one.
        texts = [(each, _source(each)) for each in picked if each.text or not each.line.text]
    return "".join([text if each.line.glued else f"\n{text}" for each, text in texts]).strip("\n")


def _source(picked: Picked) -> str:
    line, start, _ = picked
    if line.source is None:
        return _with_markup(*picked)
    if picked.whole:
        return line.source
    bullet, found, _ = line.source.partition(_with_markup(line, 0, len(line.text)))
    return bullet * bool(found and not start) + _with_markup(*picked)


def _with_markup(line: AnyLine, start: int, end: int, *, alone: bool = False) -> str:
    """Markup comes in pairs or not at all. Just the text inside a pair comes bare."""
    text = line.text
    if isinstance(line, Columns):
        return text[start:end]
    parts: list[str] = []
    at = start
    for mark in line.marks:
        scope = mark.scope_start, mark.scope_end
        if start <= scope[0] and scope[1] <= end and not (alone and _bare(line, start, end, scope)):
            parts += text[at : mark.start], mark.source
            at = mark.end
    return "".join([*parts, text[at:end]])


def _bare(line: Line, start: int, end: int, scope: tuple[int, int]) -> bool:
    return line.text[start:end].strip() == line.text[slice(*scope)].strip()
