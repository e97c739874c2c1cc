"""The plan that ends plan mode: approve, edit or reject it."""

from collections import deque
from collections.abc import Sequence

from textual.content import Content

from engine.protocol.items import Mode
from engine.protocol.views import REJECT_PLAN, plan_approval
from tui.app.dialogs import rows
from tui.app.dialogs.base import DialogContext
from tui.app.dialogs.options import Option, OptionDialog
from tui.commands.menus import Preview
from tui.composer.outside import suspended
from tui.editor import edit_text


class PlanDialog(OptionDialog):
    asks_for = "What should change?"
    takes = "transcript"  # which ends in the same plan

    def __init__(self, around: DialogContext, plan: str, modes: Sequence[Mode]) -> None:
        super().__init__(around, Preview(plan, "markdown"))
        self._proposed = self._plan = plan
        self._modes = deque(modes)  # the chosen one is first

    def above(self) -> rows.Rows:
        note = "" if self._plan == self._proposed else "with your edits"
        return [rows.title("Go ahead with this plan?", note), *self.gap]

    def options(self) -> list[Option]:
        mode, *others = self._modes or [None]
        approval = plan_approval(mode, None if self._plan == self._proposed else self._plan)
        label = Content.assemble(
            "Approve and start", (f" in {mode} mode" * bool(mode), "$secondary")
        )
        return [
            Option("y", label, lambda: self.close(approval)),
            Option("e", Content("Edit it in $EDITOR"), lambda: self.around.spawn(self._edit())),
            Option("n", Content("Reject"), lambda: self.close(REJECT_PLAN)),
            *[Option("m", Content("Change that mode"), self._next_mode)] * bool(others),
        ]

    def hints(self) -> list[str]:
        if self.buffer:
            return ["Enter plans again", "Esc goes back"]
        return ["Tab asks for changes", "Esc rejects"]

    def submit_text(self, text: str) -> None:
        if text:
            self.close(text)

    def _next_mode(self) -> None:
        self._modes.rotate(-1)
        self.refresh()

    async def _edit(self) -> None:
        self._plan = await edit_text(self._plan, suspended(self.app))
        self.cursor.index = 0  # or Enter would open the editor again
        self.replace_body(Preview(self._plan, "markdown"))
