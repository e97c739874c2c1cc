"""Asks before a tool runs, or before anything else that takes a yes or a no."""

from collections.abc import Callable

from textual.content import Content

from engine.protocol.views import PromptRequest
from tui.app.dialogs import rows
from tui.app.dialogs.base import DialogContext
from tui.app.dialogs.options import Option, OptionDialog
from tui.commands.menus import Preview
from tui.plaintext import one_line, printable, tool_title, visible

_QUESTIONS = {
    "bash": "Allow this command?",
    "edit": "Allow this edit?",
    "write": "Allow writing this file?",
    "apply_patch": "Allow this patch?",
    "read": "Allow this read?",
    "web_fetch": "Allow fetching this page?",
}
_REACHES = {
    "network": "Give this command the network? It stays in the sandbox.",
    "outside": "Run this command outside the sandbox?",
}


def _question(tool: str) -> str:
    owner, _, name = tool_title(tool).partition(": ")
    if not name:
        return f"Allow this {owner} call?"
    return f"Allow {name}, of the {'MCP server' if tool.startswith('mcp') else 'plugin'} {owner}?"


def _language(tool: str) -> str:
    if tool in ("bash", "shell_start"):
        return "bash"
    return "json" if tool.startswith(("mcp__", "plugin__")) else ""


class PermissionDialog(OptionDialog):
    def __init__(
        self, around: DialogContext, request: PromptRequest, owns_input: Callable[[], bool]
    ) -> None:
        if request.command:
            body = Preview(request.command, "code", _language(request.tool or ""))
        else:
            body = Preview(request.diff, "diff") if request.diff else Preview(request.prompt)
        super().__init__(around, body)
        self._request, self._owns_input = request, owns_input
        if request.tool:
            self.asks_for = "Tell the model why not, or what to do instead"
        if request.purpose == "trust":
            self.cursor.index = 1  # a stray Enter at start-up must not let a stranger's hooks run

    def above(self) -> rows.Rows:
        request = self._request
        if request.tool is None:
            return [rows.title(request.title), *self.gap]
        heading = _QUESTIONS.get(request.tool) or _question(request.tool)
        heading = _REACHES[request.reach] if request.reach else heading
        why, style = request.why or "", "$muted"
        if request.protected_why:
            why, style = request.protected_why, "$warning"
        reasons = rows.paragraph(printable(why), self.columns, style)[: max(self.room // 5, 1)]
        if asker := request.asker:
            reasons.insert(0, Content.styled(f"Asked by {one_line(asker)}", "$secondary"))
        return [rows.title(heading), *reasons, *self.gap]

    def options(self) -> list[Option]:
        yes, no = ("Allow once", "Deny") if self._request.tool else ("Yes", "No")
        options = [
            Option("y", Content(yes), lambda: self.close("y")),
            Option("n", Content(no), lambda: self.close("n")),
        ]
        if rules := ", ".join(self._request.rules):
            label = Content.assemble("Always allow ", (visible(rules), "$secondary"))
            options.insert(1, Option("a", label, lambda: self.close("always")))
        return options

    def hints(self) -> list[str]:
        if self.buffer:
            return ["Enter to deny", "Esc goes back"]
        if self._request.tool is None:
            return ["Esc cancels"]
        does = "stops the turn" if self._owns_input() else "denies"
        return ["Tab adds a reason", f"{self.around.keymap.label('cancel')} {does}"]

    def submit_text(self, text: str) -> None:
        self.close(f"n: {text}" if text else "n")
