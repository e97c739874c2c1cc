"""The model's todo list, live."""

from collections.abc import Sequence

from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from engine.protocol.items import Todo
from tui.plaintext import one_line

_LOOKS = {
    "completed": ("✓", "$success", "$muted"),
    "in_progress": ("▸", "$accent", "bold $foreground"),
    "pending": ("○", "$muted", "$foreground"),
}


class TodoPanel(Widget):
    DEFAULT_CSS = "TodoPanel { height: auto; padding: 0 2; display: none; }"

    def __init__(self) -> None:
        super().__init__()
        self._todos: Sequence[Todo] = ()
        self._covered = self._hidden = False
        self._recalled = False  # the user has asked to see this finished list

    @property
    def _finished(self) -> bool:
        return all(todo.status == "completed" for todo in self._todos)

    def show(self, todos: Sequence[Todo], *, covered: bool) -> None:
        if (todos, covered) != (self._todos, self._covered):
            self._recalled &= todos == self._todos
            self._todos, self._covered = todos, covered
            self._arrange()

    def toggle(self) -> None:
        if self._finished:
            self._recalled = not self._recalled
        else:
            self._hidden = not self._hidden
        self._arrange()

    def _arrange(self) -> None:
        """A finished list gets out of the way."""
        wanted = self._recalled if self._finished else not self._hidden
        self.display = wanted and not self._covered
        if self.display:
            self.refresh(layout=True)

    def _window(self) -> Sequence[Todo]:
        """As many as fit in a quarter of the screen, from just before the first unfinished one."""
        room = self.app.size.height // 4 if self.app.size.height >= 16 else 1
        first = next((i for i, todo in enumerate(self._todos) if todo.status != "completed"), 0)
        start = max(0, min(first - (room > 1), len(self._todos) - room))
        return self._todos[start : start + room]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return 1 + len(self._window())

    def render(self) -> Content:
        shown = self._window()
        done = sum(todo.status == "completed" for todo in self._todos)
        more = len(self._todos) - len(shown)
        tally = f" {done}/{len(self._todos)}" + (f" · {more} not shown" if more else "")
        rows = [Content.assemble(("Todos", "bold"), (tally, "$muted"))]
        for todo in shown:
            mark, mark_style, style = _LOOKS[todo.status]
            text = todo.active_form if todo.status == "in_progress" else None
            row = Content.assemble(
                (f"{mark} ", mark_style), (one_line(text or todo.content), style)
            )
            rows.append(row.truncate(self.size.width, ellipsis=True))
        return Content("\n").join(rows)
