"""Anthropic Messages."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

from msgspec.structs import replace

from engine.protocol.items import (
    AssistantItem,
    Attachment,
    Block,
    TextBlock,
    ThinkingBlock,
    ToolResult,
    ToolResultsItem,
    ToolSpec,
    ToolUseBlock,
    Usage,
    UserItem,
)
from engine.providers.draft import Draft, Part
from engine.providers.failures import from_error
from engine.providers.model import Request, Stop
from engine.providers.repair import CONTINUE, Message
from engine.providers.search import CALL, RESULT, is_paused, search_kind, searched_for
from engine.providers.traits import PDF
from engine.providers.wires.base import Json, Parser, Wire, count, only_text
from engine.providers.wires.citations import Citations

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence", "schema_enforcement_failed"), "end"),
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "pause_turn": "pause",
}
_CACHED = {"cache_control": {"type": "ephemeral"}}
_EAGER = {"eager_input_streaming": True}
_WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 8}
_MAX_TOKENS = 32_000
_BUDGETS = {"low": 2_048, "medium": 8_192, "high": 16_384}
_SMALLEST_BUDGET = 1_024


class MessagesParser(Parser):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._parts: dict[int, Part] = {}
        self._search_inputs: dict[Part, str] = {}
        self._citations = Citations()

    def on_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._on_delta(self._parts[event["index"]], event["delta"])
            case "content_block_start":
                self._parts[event["index"]] = self._open(event["content_block"])
            case "content_block_stop" if event.get("index") in self._parts:
                self._close(self._parts[event["index"]])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self.draft.end_for(reason, _STOPS)
                    if details := event["delta"].get("stop_details"):
                        why = details.get("explanation") or details.get("category")
                        self.draft.why = self.draft.why or str(why or "")
                    if sources := self._citations.settle():
                        self.draft.tell(f"Sources: {' '.join(sources)}")
                if reason == "schema_enforcement_failed":
                    self.draft.calls_problem = "The arguments did not match the tool's schema."
            case "message_stop":
                self.end()
            case _ if event.get("error"):
                raise from_error(event)

    def _open(self, block: Json) -> Part:
        draft, kind = self.draft, block["type"]
        if kind == "tool_use":
            part = draft.open_call(block.get("id") or "", block["name"])
            if block.get("input"):
                draft.write(part, json.dumps(block["input"]))
        elif kind == "text":
            part = draft.current("text")
            self._citations.begin(part, block.get("citations") or ())
            draft.write(part, block.get("text"))
        elif kind == "thinking":
            part = draft.open(kind)
            draft.write(part, block.get(kind))
            if block.get("signature"):
                part.opaque["signature"] = block["signature"]
        else:
            part = draft.open("opaque")
            part.opaque.update(block)
        return part

    def _on_delta(self, part: Part, delta: Json) -> None:
        if signature := delta.get("signature"):
            part.opaque["signature"] = part.opaque.get("signature", "") + signature
        elif citation := delta.get("citation"):
            self._citations.add(part, citation)
        elif part.kind == "opaque":
            inputs = self._search_inputs
            inputs[part] = inputs.get(part, "") + delta.get("partial_json", "")
        else:
            self.draft.write(part, delta.get("partial_json" if part.kind == "call" else part.kind))

    def _close(self, part: Part) -> None:
        block = part.opaque
        if block.get("type") == CALL:
            # Input that the output limit cut off has no result, so it is never replayed.
            with suppress(ValueError):
                block["input"] = json.loads(self._search_inputs.get(part, ""))
            self.draft.tell(searched_for([block.get("input", {}).get("query")]))
        elif block.get("type") == RESULT and isinstance(error := block.get("content"), dict):
            self.draft.tell(f"The web search failed: {error.get('error_code')}")

    def _count(self, usage: Json | None) -> None:
        """Each count is a running total, and may be left out of later events."""
        counts = {name: n for name in Usage.__struct_fields__ if (n := count(usage, name))}
        self.draft.usage = replace(self.draft.usage, **counts)


class Messages(Wire):
    path = "/messages"
    parser = MessagesParser
    headers: ClassVar[dict[str, str]] = {"anthropic-version": "2026-10-21"}
    preamble_fields = ("eager_input_streaming", "system.cache_control")
    binds_reasoning = True

    def options(self, request: Request) -> Json:
        limit = request.max_tokens or self.traits.max_output or _MAX_TOKENS
        # This marker follows the end of the history by itself, so no message ever changes.
        fields: Json = {"max_tokens": limit, **_CACHED}
        effort = self.traits.effort(request.reasoning)
        if effort == "none":
            fields["thinking"] = {"type": "disabled"}
        elif self.traits.budgeted:
            if (budget := min(_BUDGETS.get(effort or "", 0), limit // 2)) >= _SMALLEST_BUDGET:
                fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif effort or self.traits.reasons:
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
            if effort:
                fields["output_config"] = {"effort": "low" if effort == "minimal" else effort}
        return fields

    def preamble(self, system: str, tools: Sequence[ToolSpec]) -> tuple[Json, list[Json]]:
        own = [_WEB_SEARCH] if self.traits.searches else []
        # Without this, a call's arguments are held back until they are whole.
        eager = {} if "eager_input_streaming" in self.refused_fields else _EAGER
        plain = [
            {"name": t.name, "description": t.description, "input_schema": t.input_schema, **eager}
            for t in tools
        ]
        fields: Json = {"tools": [*plain, *own]} if tools else {}
        if system:
            # Marked too, so that it stays cached across compactions and sessions.
            mark = {} if "system.cache_control" in self.refused_fields else _CACHED
            fields["system"] = [{"type": "text", "text": system, **mark}]
        return fields, []

    def messages(self, message: Message, with_reasoning: bool) -> list[Json]:
        match message:
            case UserItem():
                return [{"role": "user", "content": list(map(_part, self.content(message)))}]
            case ToolResultsItem():
                return [{"role": "user", "content": list(map(self._result, message.results))}]
            case AssistantItem():
                blocks = [b for each in message.blocks for b in self._blocks(each, with_reasoning)]
                reply = [{"role": "assistant", "content": blocks}] if blocks else []
                # Without its searches, a paused reply is one that needs a prompt after it.
                void = is_paused(message) and not with_reasoning
                return reply + self.messages(CONTINUE, False) if void else reply

    def _result(self, result: ToolResult) -> Json:
        parts = list(self.content(result))
        content = only_text(parts) or list(map(_part, parts))
        block: Json = {"type": "tool_result", "tool_use_id": result.tool_use_id, "content": content}
        return block | {"is_error": True} if result.is_error else block

    def _blocks(self, block: Block, with_reasoning: bool) -> list[Json]:
        own = self.own(block) if with_reasoning else {}
        if "cited" in own:
            return list(own["cited"])
        single = self._block(block, own)
        return [single] if single else []

    def _block(self, block: Block, own: Json) -> Json | None:
        match block:
            case TextBlock():
                return {"type": "text", "text": block.text}
            case ToolUseBlock():
                return {
                    "type": "tool_use",
                    "id": block.id,
                    "name": block.name,
                    "input": block.input,
                }
            case ThinkingBlock() if "signature" in own:
                return {
                    "type": "thinking",
                    "thinking": block.thinking,
                    "signature": own["signature"],
                }
        return own if own.get("type") == "redacted_thinking" or search_kind(block) else None


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    if part.media_type == PDF:
        return {"type": "document", "source": source, "title": part.name}
    return {"type": "image", "source": source}
