"""An iteration's transcript, as far as the parent's clients have been told of it.

The iteration's own state may be ahead of that. A client that attached to it would hear some
things twice.
"""

from collections.abc import Iterable

from engine.protocol import stream
from engine.protocol.items import AssistantItem, ToolResultsItem
from engine.protocol.views import TranscriptPage
from engine.session.children.child import ChildSession
from engine.session.parts.live import Live, Piece


class Mirror:
    def __init__(
        self, child: ChildSession, total: int, replay: Iterable[stream.StreamPayload]
    ) -> None:
        self._child, self._total, self._live = child, total, Live()
        self._calls: dict[str, stream.ToolUse | stream.ToolResultReady] = {}
        for payload in replay:
            self.follow(payload)

    def follow(self, payload: stream.StreamPayload) -> None:
        match payload:
            case stream.MessageHistory(entries, items=items):
                self._total += len(entries)
                if any(isinstance(item, AssistantItem | ToolResultsItem) for item in items):
                    self._live, self._calls = Live(), {}
            case stream.ToolUse(call_id):
                self._calls[call_id] = payload
            case stream.ToolResultReady(result):
                self._calls[result.tool_use_id] = payload
            case _ if isinstance(payload, Piece):
                self._live.add([payload])

    def page(self, items: int, before: int | None) -> TranscriptPage:
        return self._child.page(items, before, self._total)

    def in_flight(self) -> tuple[stream.StreamPayload, ...]:
        payloads: list[stream.StreamPayload] = [*self._live.deltas()]
        for call in self._calls.values():
            payloads += self._live.under_way(call) if isinstance(call, stream.ToolUse) else [call]
        return tuple(payloads)
