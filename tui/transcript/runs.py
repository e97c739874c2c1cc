"""Reads and searches that follow one another, folded into one row."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tui.commands.wording import plural
from tui.plaintext import one_line, visible
from tui.render.block import Block, Look
from tui.render.lines import BOLD, MUTED, AnyLine, Line
from tui.transcript.calls import Call

_NAMES_SHOWN = 12


class Run(Block):
    """The row above its calls, which stay in the list and show nothing while it is folded."""

    foldable = True

    def __init__(self) -> None:
        self._calls: Sequence[Call] = ()
        self._unfolded: bool | None = None

    @property
    def unfolded(self) -> bool | None:
        return self._unfolded

    @unfolded.setter
    def unfolded(self, choice: bool | None) -> None:
        self._unfolded = choice
        for call in self._calls:
            call.unfolded = None
            call.revision += 1

    def take(self, calls: Sequence[Call]) -> None:
        self._calls, self.spaced = calls, calls[0].apart
        self.revision += 1

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        paths = list(dict.fromkeys(call.path for call in self._calls if call.name == "read"))
        searches = sum(call.name != "read" for call in self._calls)
        times = {1: "once", 2: "twice"}.get(searches, f"{searches} times")
        deeds = [f"read {plural(len(paths), 'file')}"] * bool(paths)
        deeds += [f"searched {times}"] * bool(searches)
        spans = [(", ".join(deeds).capitalize(), BOLD)]
        if not look.unfolded:
            names = [path.rstrip("/").rpartition("/")[2] or path for path in paths]
            names = names or [call.subject for call in self._calls]
            spans.append((f" · {one_line(visible(', '.join(names[:_NAMES_SHOWN])), 400)}", MUTED))
            spans.append((", …" * (len(names) > _NAMES_SHOWN), MUTED))
        glyph = (("▾ " if look.unfolded else "▸ ", MUTED),)
        return [Line(tuple(spans), glyph, fit="clip", chrome=True)]

    def estimate(self, look: Look) -> int:
        return 2


def belongs(block: Block) -> bool:
    """One that failed, or still runs, stays in sight."""
    return isinstance(block, Run) or (isinstance(block, Call) and block.only_looked)


def regrouped(blocks: Sequence[Block]) -> Iterator[Block]:
    """With one row above each run of two or more. A row that was there keeps its state."""
    for is_run, group in groupby(blocks, belongs):
        members = list(group)
        if not is_run:
            yield from members
            continue
        calls = [each for each in members if isinstance(each, Call)]
        run = None
        if len(calls) > 1:
            run = next((each for each in members if isinstance(each, Run)), None) or Run()
            run.take(calls)
            yield run
        for call in calls:
            call.join(run)
            yield call
