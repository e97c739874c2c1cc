"""What a viewport scrolls through."""

from collections.abc import Sequence
from typing import NamedTuple

from tui.render.lines import AnyLine

PART_LINES = 60  # how many lines of code, diff or output are styled at a time


class Look(NamedTuple):
    """All that a block's lines depend on, besides its content."""

    unfolded: bool
    wide: bool


class Block:
    """A message, a tool call or a document. Its lines come in parts, each made only when seen."""

    index = 0  # its place in the list that holds it
    entry: int | None = None  # its entry's number in the transcript, if a page can start with it
    revision = 0  # rises whenever its lines change
    foldable = False
    unfolded: bool | None = None  # the user's choice for this block alone
    spaced = False  # has a blank row above it

    def parts(self, look: Look) -> int:
        return 1

    def lines(self, part: int, look: Look) -> Sequence[AnyLine]:
        raise NotImplementedError

    def estimate(self, look: Look) -> int:
        """Roughly how many rows it takes. Only the scrollbar relies on this."""
        raise NotImplementedError

    def count(self, needle: str) -> int:
        """How often lower-case `needle` occurs when unfolded, without rendering anything."""
        return 0


def parts_for(lines: int) -> int:
    return max(-(-lines // PART_LINES), 1)


def estimate_rows(text: str) -> int:
    return 2 + text.count("\n") + len(text) // 200


class Place(NamedTuple):
    """A character in a block. It names the same text at any width."""

    block: Block
    part: int = 0
    line: int = 0
    offset: int = 0

    @property
    def order(self) -> tuple[int, int, int, int]:
        return self.block.index, self.part, self.line, self.offset
