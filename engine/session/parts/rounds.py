"""A round is a reply's calls and their results. One that has been seen before is stale."""

import re

from engine.protocol.items import AssistantItem, ToolResultsItem

_TAIL = 200  # characters, where test runners and builds say how long they took
_DURATION = re.compile(r"\d[\d.,]* ?(?:ms|s|sec|seconds)\b")


class Rounds:
    """It finds circles of any length, and a round costs the same however long the turn is."""

    def __init__(self) -> None:
        self.stale = 0  # in a row
        self._known: set[int] = set()
        self._epoch, self._last = -1, ""

    def add(self, epoch: int, id: str, reply: AssistantItem, results: ToolResultsItem) -> int:
        """Returns `stale`, or 0 if this very round has been counted already."""
        if id == self._last:
            return 0
        if epoch != self._epoch:  # After a summary, reading the same again is news.
            self._known.clear()
        self._epoch, self._last = epoch, id
        calls = tuple((call.name, repr(sorted(call.input.items()))) for call in reply.calls)
        outputs = tuple(
            (each.content[:-_TAIL], _DURATION.sub("", each.content[-_TAIL:]), each.images)
            for each in results.results
        )
        self.stale = self.stale + 1 if (mark := hash((calls, outputs))) in self._known else 0
        self._known.add(mark)
        return self.stale
