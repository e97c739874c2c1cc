"""Notices are not in the log, so they are said again when a loop replaces the transcript."""

from tui.commands.frontend import Level

MOST_KEPT = 8


class Notices:
    def __init__(self) -> None:
        self._kept: dict[str, Level] = {}

    def keep(self, text: str, level: Level) -> None:
        self._kept.pop(text, None)
        self._kept[text] = level
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]

    def carry_over(self) -> list[tuple[str, Level]]:
        """Warnings and errors last as long as the loop, and other news for one more screen."""
        due = list(self._kept.items())
        self._kept = {text: level for text, level in due if level != "info"}
        return due

    def clear(self) -> None:
        self._kept.clear()
