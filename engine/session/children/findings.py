"""What a subagent had found when it was stopped, since it wrote no report."""

from collections.abc import Sequence

from engine.protocol.items import Item, UserItem
from engine.protocol.stream import StreamPayload, Text, ToolResultReady
from engine.session.history.summaries import as_text
from engine.tools.output import bounded

_MOST_BYTES = 12_000


def so_far(items: Sequence[Item], in_flight: Sequence[StreamPayload]) -> str:
    work = [
        item
        for item in items
        if not isinstance(item, UserItem) or item.synthetic == "compaction_summary"
    ]
    parts = [as_text(work)]
    for payload in in_flight:
        if isinstance(payload, ToolResultReady):
            parts.append(f"Result: {payload.result.content}")
        elif isinstance(payload, Text):
            parts.append(f"Assistant: {payload.text}")
    text = "\n\n".join(filter(None, parts))
    return f"\n\nIts work so far:\n{bounded(text, _MOST_BYTES)}" if text else ""
