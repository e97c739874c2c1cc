"""markdown-it, with its block and inline passes apart so that the second can wait."""

from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

DEEPEST = 40  # levels of nesting; a list takes two


class Reference(NamedTuple):
    """A link definition."""

    label: str
    url: str


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # HTML stays text: a terminal can't show it, and models write `Vec<T>` in prose.
    return MarkdownIt("commonmark", {"html": False, "maxNesting": DEEPEST}).enable(
        ["table", "strikethrough"]
    )


def parse_blocks(source: str, found: dict[str, Any] | None = None) -> "list[Token]":
    """Link definitions are added to `found`."""
    parser = _parser()
    tokens: list[Token] = []
    parser.block.parse(source, parser, {"references": {} if found is None else found}, tokens)
    return tokens


def parse_inline(source: str, references: tuple[Reference, ...]) -> "list[Token]":
    parser = _parser()
    known = {label: {"href": url, "title": ""} for label, url in reversed(references)}
    return parser.inline.parse(source, parser, {"references": known}, [])


def code_blocks(markdown: str) -> list[str]:
    """The source of each code block, in order."""
    return [
        token.content.removesuffix("\n")
        for token in parse_blocks(markdown.replace("\r\n", "\n"))
        if token.type in ("fence", "code_block")
    ]
