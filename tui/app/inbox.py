"""The status line's word on the user's other sessions."""

from collections.abc import Sequence

from textual.content import Content

from engine.protocol.views import Status
from tui.chat.others import counted

_STYLES = {
    "needs you": "bold $warning",
    "working": "$secondary",
    "failed": "$error",
    "done": "$success",
}


def inbox_parts(others: Sequence[Status], key: str, room: int) -> list[Content]:
    """The key is named beside what it would open. With little room, only the most urgent."""
    counts = counted(others)
    opened = next((state for state in counts if state != "working"), None) if key else None
    parts = [
        Content.assemble((words, _STYLES[state]), f" ({key})" * (state == opened))
        for state, words in counts.items()
    ]
    while len(parts) > 1 and Content(" · ").join(parts).cell_length > room:
        parts.pop()
    return parts if not parts or parts[0].cell_length <= room else [parts[0].split(" (")[0]]
