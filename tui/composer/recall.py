"""Going back through earlier prompts, with Up or by searching."""

from collections.abc import Callable

from engine.prompt.history import History
from engine.prompt.marks import plain


class Recall:
    """Up and Down. As in readline, the draft and any changes survive moving away from them."""

    def __init__(
        self, history: History, read: Callable[[], str], show: Callable[[str], None]
    ) -> None:
        self._history, self._read, self._show = history, read, show
        self._texts: list[str] = []  # earlier prompts, then the draft
        self._index = 0
        self._as_recalled: str | None = None

    @property
    def browsing(self) -> bool:
        """Whether the prompt holds an earlier prompt, untouched."""
        return self._away and self._read() == self._as_recalled

    @property
    def draft(self) -> str:
        """What the user wrote, as opposed to what they are only looking at."""
        return self._texts[-1] if self.browsing and self._texts[-1] else self._read()

    @property
    def _away(self) -> bool:
        return self._index < len(self._texts) - 1

    def step(self, step: int) -> None:
        if not self._away:
            self._texts = [*self._history.entries(), ""] if step < 0 else [""]
            self._index = len(self._texts) - 1
        if 0 <= self._index + step < len(self._texts):
            self._texts[self._index] = self._read()
            self._index += step
            self._show(self._texts[self._index])
            self._as_recalled = self._read()

    def finish(self) -> None:
        """Keep the prompt as it is. A draft that was set aside goes into the history."""
        if self._away:
            self._history.add(self._texts[-1])
        self._texts, self._index = [], 0


def search(history: History, query: str) -> list[str]:
    """Earlier prompts that hold every word of the query, newest first."""
    words = plain(query).casefold().split()
    entries = ((entry, plain(entry).casefold()) for entry in reversed(history.entries()))
    return [entry for entry, folded in entries if all(word in folded for word in words)]
