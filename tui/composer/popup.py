"""A short list to choose from, above the prompt."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment

from tui.completion import Completion
from tui.composer.inks import Inks, Row, clip, window
from tui.plaintext import one_line


class Popup:
    def __init__(self) -> None:
        self.choices: Sequence[Completion] = ()
        self.index = 0
        self.moved = False  # whether the user picked the current choice

    @property
    def current(self) -> Completion | None:
        return self.choices[self.index] if self.choices else None

    def show(self, choices: Sequence[Completion] = ()) -> None:
        self.choices, self.index, self.moved = choices, 0, False

    def move(self, step: int) -> None:
        if self.choices:
            self.index, self.moved = (self.index + step) % len(self.choices), True

    def draw(self, width: int, limit: int, inks: Inks) -> list[Row]:
        shown = window(len(self.choices), self.index, limit)
        labels = {index: one_line(self.choices[index].label[:1000], width) for index in shown}
        column = max(map(cell_len, labels.values()), default=0)
        if any(self.choices[index].description for index in shown):
            column = min(max(column, 18), width * 2 // 3)
        rows = []
        for index, label in labels.items():
            label = set_cell_size(clip(label, min(column, width - 4)), column)
            about = clip(one_line(self.choices[index].description), max(1, width - column - 6))
            if index == self.index:
                rows.append([Segment(set_cell_size(f" ▸ {label}  {about}", width), inks.selected)])
            else:
                rows.append([Segment(f"   {label}  ", inks.text), Segment(about, inks.muted)])
        return rows
