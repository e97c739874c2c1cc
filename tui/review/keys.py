"""The review's keys. Its help and the manual both list this table."""

from typing import NamedTuple


class Binding(NamedTuple):
    label: str
    does: str
    actions: dict[str, str]  # each with its keys, by name or by character


BINDINGS = (
    Binding("↑ ↓, k j", "Move by a line", {"up": "up k", "down": "down j"}),
    Binding(
        "PgUp PgDn, b Space",
        "Move by a page",
        {"page_up": "pageup b", "page_down": "pagedown space"},
    ),
    Binding("Home End, g G", "Go to the start or the end", {"top": "home g", "end": "end G"}),
    Binding(
        "p n, [ ]",
        "Go to the previous or next hunk",
        {"earlier": "p N", "later": "n", "earlier_hunk": "[", "later_hunk": "]"},
    ),
    Binding(
        "← →, h l",
        "Go to the previous or next file",
        {"earlier_file": "left h", "later_file": "right l"},
    ),
    Binding(
        "Tab, f", "Choose from the list of files; hide it", {"files": "tab", "hide_files": "f"}
    ),
    Binding("/", "Search; then n and N go from match to match", {"search": "/ ctrl+f"}),
    Binding("Enter", "Unfold context, fold a file, or comment", {"activate": "enter"}),
    Binding("z, w", "Show the whole file; side by side", {"whole": "z", "split": "w"}),
    Binding(
        "v, Shift+↑ ↓",
        "Select lines",
        {"select": "v V", "select_up": "shift+up K", "select_down": "shift+down J"},
    ),
    Binding("c", "Comment on the line, selection or file", {"comment": "c"}),
    Binding(
        "m, d", "Go to the next comment; delete it", {"next_comment": "m", "delete": "d delete"}
    ),
    Binding("S", "Send all comments to the model", {"send": "S ctrl+s"}),
    Binding("r, R", "Revert the hunk; the file", {"revert": "r", "revert_file": "R"}),
    Binding("u", "Undo the last revert", {"undo": "u"}),
    Binding("s", "Mark the file as seen, and go on", {"seen": "s"}),
    Binding("e, y", "Open the line in $EDITOR; copy it", {"edit": "e", "copy": "y"}),
    Binding(
        "1 2 3 4",
        "Last turn, session, work tree, branch",
        {"turn": "1", "session": "2", "tree": "3", "branch": "4"},
    ),
    Binding("5", "Any git revision or range", {"range": "5 :"}),
    Binding(
        "Esc, q, ?",
        "Close, keeping the comments; these keys",
        {"back": "escape", "close": "q", "help": "?"},
    ),
)
ACTIONS = {
    key: action
    for each in BINDINGS
    for action, keys in each.actions.items()
    for key in keys.split()
}
