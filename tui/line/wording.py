"""What line mode words differently from the full screen."""

from tui.keymap import ACTIONS

_LEFT_TO_THE_TERMINAL = {
    *("find", "review", "paste_image", "redraw", "page_up", "page_down"),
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
