"""The subagents that are at work."""

from functools import partial

from textual.content import Content

from tui.app.panels.base import Panel, Row
from tui.commands.agents import doing, name, open_subagent, spent


class SubagentPanel(Panel):
    def heading(self) -> tuple[Content, str]:
        title = Content.assemble(("Subagents", "bold"), (f" {len(self.rows())} running", "$muted"))
        return title, f"/agents opens one · {self.ui.keymap.label('cancel')} stops them"

    def rows(self) -> list[Row]:
        return [
            Row(row.status, name(row), doing(row), spent(row), partial(open_subagent, self.ui, row))
            for row in self.ui.session.subagents
            if row.status == "running"
        ]
