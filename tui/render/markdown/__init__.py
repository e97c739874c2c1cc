"""CommonMark with tables, task lists and strikethrough, at a cost that follows the screen."""

from tui.render.markdown.document import Document
from tui.render.markdown.parser import code_blocks

__all__ = ["Document", "code_blocks"]
