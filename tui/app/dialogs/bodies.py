"""The part of a dialog that scrolls."""

from msgspec.structs import replace

from themes.schema import Theme
from tui.commands.menus import Preview
from tui.render.lines import MUTED, PLAIN, Line
from tui.render.views import CodeBlock, DiffBlock, MarkdownBlock, StripView

_ITEM = "  - "


def view_of(content: Preview, theme: Theme) -> StripView:
    """Code sits in a well of the screen's colour, and prose on the dialog itself."""
    on_surface = replace(theme, colours=replace(theme.colours, background=theme.colours.surface))
    match content.kind:
        case "diff":
            return StripView(DiffBlock(content.text), theme, "-well")
        case "code":
            return StripView(_Code(content.text, content.language), theme, "-well")
        case "markdown":
            return StripView(MarkdownBlock(content.text), on_surface)
        case "text":
            return StripView(_Text(content.text), on_surface)


def _hanging(text: str) -> Line:
    """The rows that a list's item wraps onto cannot pass for a heading, or for another item."""
    if not text.startswith(_ITEM):
        return Line(((text, PLAIN),))
    rest = ((" " * len(_ITEM), PLAIN),)
    return Line(((text.removeprefix(_ITEM), PLAIN),), ((_ITEM, PLAIN),), rest)


class _Code(CodeBlock):
    """A row that only goes on from the last must not pass for a command of its own."""

    def _styled(self, texts: list[str]) -> list[Line]:
        return [line._replace(rest=(("↪ ", MUTED),), fit="code") for line in super()._styled(texts)]


class _Text(CodeBlock):
    def _styled(self, texts: list[str]) -> list[Line]:
        return [_hanging(text) for text in texts]
