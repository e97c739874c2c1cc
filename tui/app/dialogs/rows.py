"""The pieces that dialogs are drawn from: text, a list with a cursor, and a line to type in."""

from collections.abc import Sequence

from textual.content import Content
from textual.style import Style

from tui.composer.buffer import Buffer
from tui.plaintext import one_line, printable

Rows = list[Content]

_STEPS = {"up": -1, "ctrl+p": -1, "down": 1, "ctrl+n": 1}


def title(text: str, note: str = "") -> Content:
    return Content.assemble((one_line(text), "bold"), (f"  {note}", "$muted"))


def paragraph(text: str, width: int, style: str = "$muted") -> Rows:
    return Content.styled(printable(text), style).wrap(width) if text else []


class Cursor:
    """A place in a list of choices, which draws the part of the list around it."""

    def __init__(self) -> None:
        self.index = self.top = 0

    def move(self, key: str, count: int) -> bool:
        if key in _STEPS and count:
            self.index = (self.index + _STEPS[key]) % count
        return key in _STEPS

    def window(self, count: int, height: int) -> range:
        self.top = max(min(self.top, self.index, count - height), self.index - height + 1, 0)
        return range(self.top, min(self.top + height, count))

    def row(
        self, index: int, text: Content, width: int, *, lit: bool, first: bool = True
    ) -> Content:
        here = lit and index == self.index
        marker = Content.styled("❯ " if here and first else "  ", "bold $accent")
        row = marker + text.truncate(width - 2, ellipsis=True, pad=True)
        # Counted from the top row, since Textual caches each distinct style, by the thousand.
        row = row.stylize(Style.from_meta({"choice": index - self.top}))
        return row.stylize_before("on $selection") if here else row

    def wrapped(
        self, choices: Sequence[tuple[str, Content]], width: int, height: int, *, lit: bool
    ) -> Rows:
        """Choices in full, each after its key."""
        rows: Rows = []
        cursor_rows = range(0)
        for index, (key, text) in enumerate(choices):
            lines = text.wrap(max(width - 3 - len(key), 1))
            if index == self.index:
                cursor_rows = range(len(rows), len(rows) + len(lines))
            for number, line in enumerate(lines):
                lead = Content.styled(f"{'' if number else key:{len(key)}} ", "$accent")
                rows.append(self.row(index, lead + line, width, lit=lit, first=not number))
        top = max(0, min(cursor_rows.start, cursor_rows.stop - height))
        return rows[top : top + height]


def entry(buffer: Buffer, placeholder: str, width: int, *, masked: bool = False) -> Content:
    """A buffer on one row, which scrolls to keep the caret in sight."""
    shown = "•" * len(buffer.text) if masked else buffer.text
    room = width - 3
    before = Content(shown[: buffer.caret][-room:])
    while before and before.cell_length > room:
        before = before[1:]
    after, style = (shown[buffer.caret :] + " ", "") if shown else (placeholder, "$muted")
    caret = Content.styled(after, style).stylize("reverse", 0, 1)
    return Content.assemble(("› ", "$accent"), before, caret).truncate(width)
