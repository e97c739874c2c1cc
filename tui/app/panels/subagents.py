"""The subagents that are at work."""

from functools import partial

from textual.content import Content

from tui.app.panels.base import Panel, Row
from tui.commands.agents import doing, name, spent


class SubagentPanel(Panel):
    def heading(self) -> tuple[Content, str]:
        title = Content.assemble(("Subagents", "bold"), (f" {len(self.rows())} running", "$muted"))
        return title, f"/agents opens one · {self.ui.keymap.label('cancel')} stops them"

    def rows(self) -> list[Row]:
        show = self.ui.show_child
        return [
            Row(r.status, name(r), doing(r), spent(r), partial(show, name(r), r.handle_id))
            for r in self.ui.session.subagents
            if r.status == "running"
        ]
