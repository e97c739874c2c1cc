"""A reply as it is being written, whatever the wire."""

import json
import os
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct, field

from engine.protocol.items import (
    AssistantItem,
    Block,
    Item,
    OpaqueBlock,
    TextBlock,
    ThinkingBlock,
    ToolUseBlock,
    Usage,
)
from engine.protocol.stream import Delta, Notice, Text, Thinking, ToolUseDelta, ToolUseStart
from engine.providers.model import Reply, Stop
from engine.providers.repair import LEGAL_ID
from engine.surrogates import well_formed, well_formed_json

Kind = Literal["text", "thinking", "call", "opaque"]

MAX_DEPTH = 64  # of a call's arguments, which must still be logged, shown and sent back
_CUT_OFF = "The arguments were cut off at the output limit. Try again in smaller steps."


class Part(Struct, eq=False):
    """One block in the making. A call's `pieces` are the JSON of its arguments."""

    kind: Kind
    pieces: list[str] = field(default_factory=list)
    opaque: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    name: str = ""
    announced: bool = False
    plain: bool = False  # a call whose `pieces` are its one argument, as text


class Draft:
    def __init__(self, provider: str, history: Sequence[Item] = ()) -> None:
        self.parts: list[Part] = []
        self.usage = Usage()
        self.stop: Stop | None = None  # set once the server has said that the reply is whole
        self.explained = False  # it said why the reply ended, and did not just stop
        self.why = ""
        self.charged: float | None = None
        self.calls_problem: str | None = None  # why none of the calls may run
        self._provider = provider
        self._history = history
        self._taken: set[str] = set()
        self._unsent: list[tuple[Part, str]] = []

    def open(self, kind: Kind) -> Part:
        self.parts.append(part := Part(kind))
        return part

    def current(self, kind: Kind) -> Part:
        """The last part if it is of this kind, or else a new one."""
        return self.parts[-1] if self.parts and self.parts[-1].kind == kind else self.open(kind)

    def open_call(self, id: str, name: str) -> Part:
        if not (taken := self._taken):
            replies = (item for item in self._history if isinstance(item, AssistantItem))
            taken.update(call.id for reply in replies for call in reply.calls)
        part = self.open("call")
        part.id = id if LEGAL_ID.fullmatch(id) and id not in taken else os.urandom(5).hex()[:9]
        taken.add(part.id)
        part.name = well_formed(name)
        self._unsent.append((part, ""))
        return part

    def write(self, part: Part, piece: str | None) -> None:
        if piece:
            if not isinstance(piece, str):
                raise TypeError(f"expected text, got {piece!r}")
            part.pieces.append(piece)
            self._unsent.append((part, piece))

    def end_for(self, reason: str, known: Mapping[str, Stop]) -> None:
        """Take the server's reason for ending. A bad end stands, whatever follows it."""
        self.explained = True
        if self.stop not in (None, "end"):
            return
        self.stop = known.get(reason.lower().partition(":")[0], "unknown")
        if self.stop == "unknown":
            self.why = (
                f'The server ended the reply with "{reason[:200]}", so it may be incomplete. '
                "Try again, or choose another model with /model."
            )

    def tell(self, text: str) -> None:
        """Show the user something that is no part of the reply."""
        self._unsent.append((Part("opaque"), text))

    def take_deltas(self) -> list[Delta]:
        """What was written since the last call, with neighbouring pieces merged."""
        deltas: list[Delta] = []
        for part, run in groupby(self._unsent, itemgetter(0)):
            text = well_formed("".join(piece for _, piece in run))
            if part.kind == "call":
                if not part.announced:
                    deltas.append(ToolUseStart(part.id, part.name))
                if text:
                    deltas.append(ToolUseDelta(part.id, text))
            elif part.kind == "opaque":
                deltas.append(Notice(text))
            else:
                deltas.append(Text(text) if part.kind == "text" else Thinking(text))
            part.announced = True
        self._unsent.clear()
        return deltas

    def finish(self, binding: str | None = None) -> Reply:
        blocks = tuple(self._block(p) for p in self.parts if p.pieces or p.opaque or p.id)
        item, why = AssistantItem(blocks, binding), well_formed(self.why)[:1000]
        return Reply(item, self.usage, self.stop or "end", why=why, charged=self.charged)

    def _block(self, part: Part) -> Block:
        text = well_formed("".join(part.pieces))
        origin: dict[str, Any] = {}
        if part.opaque:
            origin = {"provider": self._provider, "opaque": well_formed_json(part.opaque)}
        match part.kind:
            case "text":
                return TextBlock(text, **origin)
            case "thinking":
                return ThinkingBlock(text, **origin)
            case "opaque":
                return OpaqueBlock(**origin)
            case "call":
                cut_off = self.stop == "length" and part is self.parts[-1]
                if part.plain:
                    arguments, problem = {"input": text}, _CUT_OFF if cut_off else None
                else:
                    arguments, problem = _parse_arguments(text, cut_off)
                problem = problem or self.calls_problem
                return ToolUseBlock(part.id, part.name, arguments, problem, **origin)


def _parse_arguments(text: str, cut_off: bool) -> tuple[dict[str, Any], str | None]:
    if not text.strip():
        return {}, _CUT_OFF if cut_off else None
    try:
        # Not strict: small models write line breaks inside strings.
        arguments = well_formed_json(json.loads(text, strict=False))
    except (ValueError, RecursionError) as error:
        return {}, _CUT_OFF if cut_off else f"The arguments are not valid JSON: {error}."
    if not isinstance(arguments, dict):
        return {}, "The arguments must be a JSON object."
    if _is_deeper(arguments, MAX_DEPTH):
        return {}, f"The arguments are nested over {MAX_DEPTH} deep."
    return arguments, None


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inside = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(each, levels - 1) for each in inside)
