"""The pieces that dialogs are drawn from: text, a list with a cursor, and a line to type in."""

from collections.abc import Sequence

from textual import events
from textual.content import Content
from textual.style import Style

from tui.plaintext import one_line, printable

Rows = list[Content]

_STEPS = {"up": -1, "ctrl+p": -1, "down": 1, "ctrl+n": 1}


def title(text: str, note: str = "") -> Content:
    return Content.assemble((one_line(text), "bold"), (f"  {note}", "$muted"))


def paragraph(text: str, width: int, style: str = "$muted") -> Rows:
    return Content.styled(printable(text), style).wrap(width) if text else []


class Cursor:
    """A place in a list of choices, which draws the part of the list around it."""

    def __init__(self, index: int = 0) -> None:
        self.index = index
        self.top = 0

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


class Field:
    """One line of text. Textual's Input would apply Backspace after letters typed later."""

    def __init__(self, placeholder: str, *, masked: bool = False) -> None:
        self.text = ""
        self._caret = 0
        self._placeholder = placeholder
        self._masked = masked

    def insert(self, text: str) -> bool:
        self._replace(self._caret, self._caret, printable(" ".join(text.splitlines())))
        return True

    def press(self, event: events.Key) -> bool:
        caret, end = self._caret, len(self.text)
        match event.key:
            case _ if event.is_printable and event.character:
                self.insert(event.character)
            case "backspace":
                self._replace(max(caret - 1, 0), caret)
            case "delete":
                self._replace(caret, caret + 1)
            case "ctrl+w" | "alt+backspace":
                self._replace(self.text[:caret].rstrip().rfind(" ") + 1, caret)
            case "ctrl+u":
                self._replace(0, caret)
            case "ctrl+k":
                self._replace(caret, end)
            case "left":
                self._caret = max(caret - 1, 0)
            case "right":
                self._caret = min(caret + 1, end)
            case "home" | "ctrl+a":
                self._caret = 0
            case "end" | "ctrl+e":
                self._caret = end
            case _:
                return False
        return True

    def row(self, width: int, lead: str = "› ") -> Content:
        shown = "•" * len(self.text) if self._masked else self.text
        room = width - len(lead) - 1
        before = Content(shown[: self._caret][-room:])
        while before and before.cell_length > room:
            before = before[1:]
        after, style = (shown[self._caret :] + " ", "") if shown else (self._placeholder, "$muted")
        caret = Content.styled(after, style).stylize("reverse", 0, 1)
        return Content.assemble((lead, "$accent"), before, caret).truncate(width)

    def _replace(self, start: int, end: int, text: str = "") -> None:
        self.text = self.text[:start] + text + self.text[end:]
        self._caret = start + len(text)
