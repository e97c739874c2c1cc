"""What the review asks at the foot of the screen: a line of text, or a yes."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass

from textual.content import Content

from tui.composer.buffer import Buffer
from tui.composer.wrap import STAND_IN, Wrapped

_MOST_ROWS = 6


@dataclass
class Question:
    """Without a `buffer`, it takes a yes or a no."""

    title: str
    answered: Callable[[str], Awaitable[str | None]]  # returns what to tell the reader
    hints: Sequence[str]
    buffer: Buffer | None = None
    placeholder: str = ""
    details: Sequence[str] = ()
    # For text that must outlast a kill: called as it is typed, and when it is given up.
    typed: Callable[[str], Coroutine[object, None, None]] | None = None
    dismissed: Callable[[], Awaitable[None]] | None = None

    def rows(self, width: int, room: int) -> list[Content]:
        most = max(room // 3, 1)
        details = [*self.details[:most]]
        if len(self.details) > most:
            details[-1] = f"and {len(self.details) - most + 1:,} more"
        rows = [*Content.styled(self.title, "bold $warning").wrap(width)]
        rows += [Content.styled(each, "$muted") for each in details]
        return rows + (
            self._entry(self.buffer, width, min(most, _MOST_ROWS)) if self.buffer else []
        )

    def _entry(self, buffer: Buffer, width: int, height: int) -> list[Content]:
        wrapped = Wrapped(buffer)
        wrapped.update(max(width - 3, 1))
        caret, rows = wrapped.caret()[0], []

        def shown(start: int, end: int) -> str:
            return STAND_IN.sub(lambda each: wrapped.stand_in(each[0]), buffer.text[start:end])

        for at, (start, end) in enumerate(wrapped.rows):
            row = Content(shown(start, end))
            if at == caret:
                after = Content(shown(buffer.caret, end) + " ")
                after = after if buffer.text else Content.styled(self.placeholder or " ", "$muted")
                row = Content(shown(start, buffer.caret)) + after.stylize("reverse", 0, 1)
            rows.append(Content.styled("  " if at else "› ", "$accent") + row)
        top = max(caret + 1 - height, 0)
        return rows[top : top + height]
