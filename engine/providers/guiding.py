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
from engine.protocol.stream import Delta, Retrying, Text, ToolUseDelta, ToolUseStart
from engine.providers.model import Emit, Reply, Request
from engine.surrogates import well_formed_json

_CALL_START = '{"name"'
# An answer may be JSON with a name too, such as a package.json.
_NAMED = re.compile(r'\{"name":"([^"]*)"(?:,"([^"]*)"|[^,])')
_LONGEST_OPENING = 200
_CODE_BLOCK = re.compile(r"(?ms)^```[^\n`]*\n(.*?)^```[ \t]*$")
# A comment that stands for lines left out, which writing the file would lose.
_GAP = re.compile(r"(?im)(?:#|//|/\*|<!--) *(?:\.\.\.|.*\b(?:unchanged|rest of|existing)\b).*$")
_VOID = ("refusal", "unknown")

Ask = Callable[[Request, Emit], Awaitable[Reply]]


async def guide(ask: Ask, request: Request, emit: Emit) -> Reply:
    opening = _Opening(emit, request)
    try:
        reply = await ask(request, opening)
    except _BeginsCall:  # without the marks that its server looks for
        return await guide(ask, replace(request, must_call=request.tools), emit)
    if reply.stop in _VOID or reply.item.calls or not (call := _asked_call(reply, request)):
        opening.release()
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
    nested = re.search(r"(?m)^```", text)  # The fence that closed it was an inner block's.
    if text and not nested and all(gap in asked for gap in _GAP.findall(text)):
        write = ToolUseBlock(call.id, "write", call.input | {"content": f"{text}\n"})
    else:
        write = ToolUseBlock(call.id, "write", call.input, "The file's text was not given whole.")
    stop = reply.stop if reply.stop in _VOID else "end"
    return replace(reply, item=AssistantItem((write,)), stop=stop)


def _asked_call(reply: Reply, request: Request) -> ToolUseBlock | None:
    try:
        said: Any = well_formed_json(json.loads(reply.item.text, strict=False))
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

    def __init__(self, emit: Emit, request: Request) -> None:
        self._emit, self._request = emit, request
        self._held: str | None = ""

    def __call__(self, deltas: Sequence[Delta]) -> None:
        if passed := [each for delta in deltas if (each := self._passed(delta))]:
            self._emit(passed)

    def release(self) -> None:
        if self._held and not self._held.isspace():
            self._emit([Text(self._held)])

    def _passed(self, delta: Delta) -> Delta | None:
        if isinstance(delta, Retrying):
            self._held = ""
        if self._held is None or not isinstance(delta, Text):
            return delta
        self._held += delta.text
        if self._may_be_call("".join(self._held.lstrip()[:_LONGEST_OPENING].split())):
            return None
        text, self._held = self._held, None
        return Text(text)

    def _may_be_call(self, start: str) -> bool:
        if not _CALL_START.startswith(start[: len(_CALL_START)]):
            return False
        if self._request.must_call or not (named := _NAMED.match(start)):
            return True
        if named[2] in ("arguments", "parameters") or named[1] in (
            tool.name for tool in self._request.tools
        ):
            raise _BeginsCall
        return False
