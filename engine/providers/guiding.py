"""Getting a call out of a small model, which tends to talk instead, or to garble code in JSON.

The server holds it to a schema for the choice of call. A file's text is then asked for apart, as
a code block. Neither request is logged: the history has only the call that they add up to.
"""

import json
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import replace

from engine.protocol.items import AssistantItem, ToolUseBlock
from engine.protocol.stream import Delta, Text, ToolUseDelta, ToolUseStart
from engine.providers.model import Emit, Reply, Request
from engine.surrogates import well_formed_json

_CALL_START = '{"name"'
_CODE_BLOCK = re.compile(r"(?ms)^```[^\n`]*\n(.*?)^```[ \t]*$")
# A comment that stands for lines left out, which writing the file would lose.
_GAP = re.compile(r"(?im)(?:#|//|/\*|<!--) *(?:\.\.\.|.*\b(?:unchanged|rest of|existing)\b).*$")

Ask = Callable[[Request, Emit], Awaitable[Reply]]


async def guide(ask: Ask, request: Request, emit: Emit) -> Reply:
    try:
        reply = await ask(request, _Opening(emit, asked=bool(request.must_call)))
    except _BeginsCall:  # without the marks that its server looks for
        return await guide(ask, replace(request, must_call=request.tools), emit)
    if reply.item.calls or not (call := _asked_call(reply.item.text, request)):
        return reply
    if request.dictation and call.name in ("edit", "write") and call.input.keys() == {"path"}:
        if request.on_discarded:
            request.on_discarded(reply.usage)
        items = request.dictation(str(call.input["path"]))
        return await _take_down(
            ask, replace(request, items=items, tools=(), must_call=()), call, emit
        )
    return replace(reply, item=AssistantItem((call,)))


async def _take_down(ask: Ask, request: Request, call: ToolUseBlock, emit: Emit) -> Reply:
    def show(deltas: Sequence[Delta]) -> None:
        emit([ToolUseDelta(call.id, d.text) if isinstance(d, Text) else d for d in deltas])

    emit([ToolUseStart(call.id, "write")])
    reply = await ask(replace(request, stop_at="```\n\n"), show)  # or it goes on to explain
    said = reply.item.text + "\n```" * (reply.stop == "end" and reply.item.text.count("```") == 1)
    text = max(_CODE_BLOCK.findall(said), key=len, default="").rstrip("\n")
    asked = getattr(request.items[-1], "text", "")
    if text and all(gap in asked for gap in _GAP.findall(text)):
        write = ToolUseBlock(call.id, "write", call.input | {"content": f"{text}\n"})
    else:
        write = ToolUseBlock(call.id, "write", call.input, "The file's text was not given whole.")
    return replace(reply, item=AssistantItem((write,)), stop="end")


def _asked_call(text: str, request: Request) -> ToolUseBlock | None:
    try:
        said: Any = well_formed_json(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return None
    match said:
        case {"name": name, "arguments": dict(given)} if name in (
            t.name for t in request.must_call
        ):
            return ToolUseBlock(os.urandom(5).hex()[:9], name, given)
    return None


class _BeginsCall(Exception):
    pass


class _Opening:
    """Holds a reply's text back for as long as it could be a call."""

    def __init__(self, emit: Emit, *, asked: bool) -> None:
        self._emit, self._asked = emit, asked
        self._held: str | None = ""

    def __call__(self, deltas: Sequence[Delta]) -> None:
        if passed := [each for delta in deltas if (each := self._passed(delta))]:
            self._emit(passed)

    def _passed(self, delta: Delta) -> Delta | None:
        if self._held is None or not isinstance(delta, Text):
            return delta
        self._held += delta.text
        start = "".join(self._held[:40].split())
        if start.startswith(_CALL_START) and not self._asked:
            raise _BeginsCall
        if _CALL_START.startswith(start[: len(_CALL_START)]):
            return None
        text, self._held = self._held, None
        return Text(text)
