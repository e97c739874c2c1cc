"""The prompt on a terminal that has no escape sequences."""

import shutil

from prompt_toolkit.utils import get_cwidth

from tui.line.console import OUTPUT


class Teletype:
    """Uses only carriage return, backspace and new line."""

    def __init__(self) -> None:
        self._shown = ""

    def show(self, line: str) -> None:
        if line.startswith(self._shown):
            OUTPUT.write(line[len(self._shown) :])
        elif self._shown.startswith(line) and self._on_one_row:
            OUTPUT.write("\b \b" * get_cwidth(self._shown[len(line) :]))
        else:
            self.erase()
            OUTPUT.write(line)
        self._shown = line

    def erase(self) -> None:
        if self._shown:
            OUTPUT.write(f"\r{' ' * get_cwidth(self._shown)}\r" if self._on_one_row else "\n")
        self._shown = ""

    @property
    def _on_one_row(self) -> bool:
        columns = shutil.get_terminal_size().columns
        return self._shown.isprintable() and get_cwidth(self._shown) < columns
