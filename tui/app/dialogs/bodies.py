"""The part of a dialog that scrolls."""

from collections.abc import Sequence

from msgspec.structs import replace

from themes.schema import Theme
from tui.commands.menus import Preview
from tui.plaintext import visible
from tui.render.block import PART_LINES, Block, Look, parts_for
from tui.render.lines import PLAIN, AnyLine, Line
from tui.render.views import CodeBlock, DiffBlock, MarkdownBlock, StripView

_ITEM = "  - "


def view_of(content: Preview, theme: Theme) -> StripView:
    """Code sits in a well of the screen's colour, and prose on the dialog itself."""
    on_surface = replace(theme, colours=replace(theme.colours, background=theme.colours.surface))
    match content.kind:
        case "diff":
            return StripView(DiffBlock(content.text), theme, "-well")
        case "code":
            return StripView(CodeBlock(content.text, content.language), theme, "-well")
        case "markdown":
            return StripView(MarkdownBlock(content.text), on_surface)
        case "text":
            return StripView(_Text(content.text), on_surface)


def _hanging(text: str) -> Line:
    """The rows that a list's item wraps onto cannot pass for a heading, or for another item."""
    if not text.startswith(_ITEM):
        return Line(((text, PLAIN),))
    rest = ((" " * len(_ITEM), PLAIN),)
    return Line(((text.removeprefix(_ITEM), PLAIN),), ((_ITEM, PLAIN),), rest, marker=_ITEM)


class _Text(Block):
    def __init__(self, text: str) -> None:
        self._lines = visible(text).split("\n")

    def parts(self, look: Look) -> int:
        return parts_for(len(self._lines))

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        lines = self._lines[part * PART_LINES : (part + 1) * PART_LINES]
        return [_hanging(text) for text in lines]

    def estimate(self, look: Look) -> int:
        return len(self._lines)
