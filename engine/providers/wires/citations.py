"""Anthropic cuts text into a block per cited claim, even in mid-sentence.

The user reads it as one text. The blocks ride along in its opaque fields, for replay.
"""

from collections.abc import Iterable

from engine.providers.draft import Part
from engine.providers.repair import is_blank
from engine.providers.wires.base import Json

_Span = tuple[int, list[Json]]  # the piece at which a block starts, and its citations


class Citations:
    def __init__(self) -> None:
        self._spans: dict[Part, list[_Span]] = {}

    def begin(self, part: Part, citations: Iterable[Json]) -> None:
        self._spans.setdefault(part, []).append((len(part.pieces), list(citations)))

    def add(self, part: Part, citation: Json) -> None:
        self._spans[part][-1][1].append(citation)

    def settle(self) -> list[str]:
        """Store the blocks of each text that cites anything. Returns the cited URLs."""
        urls = []
        for part, spans in self._spans.items():
            if cited := [citation for _, citations in spans for citation in citations]:
                part.opaque["cited"] = _blocks(part.pieces, spans)
                urls += [citation["url"] for citation in cited if citation.get("url")]
        return list(dict.fromkeys(urls))


def _blocks(pieces: list[str], spans: list[_Span]) -> list[Json]:
    """A blank block would be refused, so it joins a neighbour."""
    blocks: list[Json] = []
    text = ""
    ends = [*(start for start, _ in spans[1:]), len(pieces)]
    for (start, citations), end in zip(spans, ends, strict=True):
        text += "".join(pieces[start:end])
        if not is_blank(text):
            cited = {"citations": citations} if citations else {}
            blocks.append({"type": "text", "text": text, **cited})
            text = ""
    if blocks:
        blocks[-1]["text"] += text
    return blocks
