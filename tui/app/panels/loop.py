"""A loop's latest iterations, and what is left of its budget."""

from functools import partial

from rich.cells import cell_len, set_cell_size
from textual.content import Content
from textual.timer import Timer

from engine.protocol.loop import LoopView
from tui.app.panels.base import Panel, Row
from tui.commands import loop_wording, wording
from tui.commands.loop import open_iteration
from tui.plaintext import one_line

_ENDINGS = {
    "completed": ("complete", "$success"),
    "max_iterations": ("at its limit", "$warning"),
    "interrupted": ("stopped", "$warning"),
    "error": ("stopped", "$error"),
}


class LoopPanel(Panel):
    """Once the loop has stopped, it stays until the chat goes on."""

    _view: LoopView | None = None
    _clock: Timer | None = None

    @property
    def wanted(self) -> bool:
        return self._view is not None

    def update(self, *, covered: bool) -> None:
        now, before = self.ui.session.conversation, self._view
        running = bool(now.loop and now.loop.running)
        same = before and now.loop and before.started_at_ms == now.loop.started_at_ms
        self._view = now.loop if running or (same and now.activity == "idle") else None
        if running and not self._clock:
            self._clock = self.app.set_interval(1, self.refresh)
        elif self._clock and not running:
            self._clock.stop()
            self._clock = None
        super().update(covered=covered)

    def heading(self) -> tuple[Content, str]:
        view = self._view
        assert view
        hat = loop_wording.next_hat(view)
        state, style = _ENDINGS[view.outcome.reason] if view.outcome else ("", "")
        title = Content.assemble(
            (f"Loop {view.iteration}/{view.max_iterations}", "bold"),
            (state and f" {state}", style),
            (hat and f"  next: {hat}", "$accent"),
            (f"  {one_line(view.title, max(self.size.width // 3, 8))}", "$muted"),
        )
        return title, wording.facts(loop_wording.budget(view), "/loop for more")

    def rows(self) -> list[Row]:
        view, conversation = self._view, self.ui.session.conversation
        if not view:
            return []
        rows = view.iterations[-self.room :]
        width = max((cell_len(loop_wording.label(row)) for row in rows), default=0)
        return [
            Row(
                row.status,
                set_cell_size(loop_wording.label(row), width),
                loop_wording.doing(row, view),
                loop_wording.spent(row, conversation),
                partial(open_iteration, self.ui, row),
            )
            for row in rows
        ]
