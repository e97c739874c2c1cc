"""What line mode words differently from the full screen."""

import re

from tui.keymap import ACTIONS

_LEFT_TO_THE_TERMINAL = {
    *("find", "paste_image", "redraw", "page_up", "page_down"),
    *("scroll_up", "scroll_down", "to_top", "to_bottom"),
}
KEYS = {
    name: action.description
    for name, action in ACTIONS.items()
    if name not in _LEFT_TO_THE_TERMINAL
} | {
    "follow_up": "Complete a command or file; during a turn, queue a message for after it",
    "interrupt": "Stop the turn or clear the prompt; twice, quit",
    "details": "Print the latest tool output or reasoning in full",
    "todos": "Print the todo list",
    "palette": "Choose from the commands",
}

_TABLE_RULE = re.compile(r"\|[-:| ]+\|")
_MARKUP = re.compile(r"\\([^\w\s]|_)|`([^`]*)`|\*\*")


def flatten(report: str) -> str:
    """One of Tiller's Markdown reports, without the signs that a screen reader would spell out."""
    lines: list[str] = []
    for line in report.split("\n"):
        if line.startswith("    "):  # a program's own output
            lines.append(line)
        elif _TABLE_RULE.fullmatch(line):
            continue
        elif line.startswith("|"):
            cells = (_plain(cell.strip()) for cell in re.split(r"(?<!\\)\|", line))
            lines.append(" - ".join(filter(None, cells)).replace("\\|", "|"))
        else:
            lines.append(_plain(re.sub(r"^#+ ", "", line)))
    return "\n".join(lines).strip("\n")


def _plain(text: str) -> str:
    return _MARKUP.sub(lambda match: match[1] or match[2] or "", text)
