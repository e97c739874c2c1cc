"""Scrollable views for dialogs. They wrap and spell out controls, so that nothing is hidden."""

from collections.abc import Sequence
from itertools import islice

from textual.geometry import Size

from themes.schema import Theme
from tui.plaintext import visible
from tui.render.block import PART_LINES, Block, Look, Place, estimate_rows, parts_for
from tui.render.code import highlight
from tui.render.diff import Diff
from tui.render.lines import AnyLine, Line
from tui.render.margins import MARGINS
from tui.render.markdown import Document
from tui.render.pane import Pane
from tui.render.viewport import Viewport


class StripView(Pane):
    """As tall as its content, up to its `max-height`."""

    DEFAULT_CSS = "StripView { height: auto; max-height: 60vh; }"

    def __init__(self, block: Block, theme: Theme, classes: str | None = None) -> None:
        super().__init__([block], theme, classes)
        self._block = block
        self._viewport.to_top()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        trial = Viewport([self._block])
        trial.width = max(width - MARGINS, 1)
        return max(len(list(islice(trial.rows_from(Place(self._block)), viewport.height))), 1)

    def reveal_first_change(self, width: int, height: int) -> None:
        """For a diff whose context would fill the view."""
        if isinstance(block := self._block, DiffBlock):
            trial = Viewport([block])
            trial.width, trial.height = max(width - MARGINS, 1), height
            change = Place(block, *divmod(block.first_change(trial.look(block)), PART_LINES))
            trial.to_top()
            if len(list(islice(trial.rows_before(change), height))) >= height // 2:
                trial.reveal(change)
            self._viewport.top = trial.top

    def _compose_frame(self) -> None:
        super()._compose_frame()
        # Nothing grows here, so following the end would only lose the top when the view shrinks.
        if self._frame:
            self._viewport.top = self._frame[0].place


class DiffBlock(Block):
    def __init__(self, unified: str) -> None:
        self._diff = Diff(unified, visible, name_files=True)

    def first_change(self, look: Look) -> int:
        return self._diff.first_change(look.wide)

    def parts(self, look: Look) -> int:
        return parts_for(self._diff.length(look.wide))

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        return self._diff.lines(part * PART_LINES, (part + 1) * PART_LINES, look.wide)

    def estimate(self, look: Look) -> int:
        return self._diff.length(look.wide)


class MarkdownBlock(Block):
    def __init__(self, text: str) -> None:
        self._document = Document(visible(text.replace("\r\n", "\n")))
        self._estimate = estimate_rows(text)

    def parts(self, look: Look) -> int:
        return len(self._document)

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        return self._document.lines(part)

    def estimate(self, look: Look) -> int:
        return self._estimate


class CodeBlock(Block):
    def __init__(self, code: str, language: str = "") -> None:
        self._lines = visible(code).removesuffix("\n").split("\n")
        self._language = language

    def parts(self, look: Look) -> int:
        return parts_for(len(self._lines))

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        return self._styled(self._lines[part * PART_LINES : (part + 1) * PART_LINES])

    def _styled(self, texts: list[str]) -> list[Line]:
        return [Line(spans, fit="cells") for spans in highlight("\n".join(texts), self._language)]

    def estimate(self, look: Look) -> int:
        return len(self._lines)
