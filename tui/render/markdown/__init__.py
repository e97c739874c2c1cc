"""Markdown with tables, task lists and strikethrough, at a cost that follows the screen."""

from tui.render.markdown.document import Document

__all__ = ["Document"]
