"""The subagents that are at work."""

from textual.content import Content

from tui.app.panels.base import Panel, Row
from tui.commands import agents


class SubagentPanel(Panel):
    @property
    def wanted(self) -> bool:
        return bool(self.rows())

    def heading(self) -> tuple[Content, str]:
        title = Content.assemble(("Subagents", "bold"), (f" {len(self.rows())} running", "$muted"))
        return title, f"/agents opens one · {self.ui.keymap.label('cancel')} stops them"

    def rows(self) -> list[Row]:
        return [
            Row(row.handle_id, row.status, agents.name(row), agents.doing(row), agents.spent(row))
            for row in self.ui.session.subagents
            if row.status == "running"
        ]

    async def open(self, key: str) -> None:
        await agents.open_subagent(self.ui, key)
