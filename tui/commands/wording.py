"""Numbers, times and paths in the short forms that fit a row."""

import os
import re
import time

from engine.protocol.entries import FilesChanged
from engine.text import duration as duration
from engine.text import plural as plural

_WORKTREE = re.compile(r"/worktrees/([^/]+)-[0-9a-f]{8}/")


def tokens(count: int) -> str:
    for size, suffix in ((1_000_000, "M"), (1000, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return str(count)


def dollars(cost: float | None) -> str:
    """Empty if the cost is nothing, or is not known."""
    return "" if not cost else f"${cost:.2f}" if cost >= 0.005 else "<$0.01"


def facts(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def age(then_ms: int) -> str:
    seconds = time.time() - then_ms / 1000
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit} ago"
    return "just now"


def elsewhere(path: str, here: str) -> str:
    """Where another session is, unless its branch says enough. A worktree goes by its project."""
    if not (tree := _WORKTREE.search(path)):
        return folder(path) if path != here else ""
    own = _WORKTREE.search(here)
    return "" if tree[1] in (own and own[1], os.path.basename(here)) else f"worktree of {tree[1]}"


def folder(path: str) -> str:
    """A path with `~` for the home folder. It never touches the disk."""
    home = os.path.expanduser("~")  # Pathlib would take 30 ms for a list of 1,000 sessions.
    return "~" + path.removeprefix(home) if f"{path}/".startswith(f"{home}/") else path


def changed_files(tally: FilesChanged, key: str) -> str:
    """The last line of a turn. `key` opens the review, if any does."""
    lines = f": +{tally.added:,} -{tally.removed:,}" * bool(tally.added or tally.removed)
    way = f"{key or '/diff turn'} reviews {'it' if tally.files == 1 else 'them'}"
    return f"Changed {plural(tally.files, 'file')}{lines}. {way}."
