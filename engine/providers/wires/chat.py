"""Chat Completions, as OpenAI and the many compatible servers speak it."""

import json
from collections.abc import Sequence

from engine.protocol.items import (
    AssistantItem,
    Attachment,
    ThinkingBlock,
    ToolResultsItem,
    ToolSpec,
    ToolUseBlock,
    UserItem,
)
from engine.providers.draft import Draft, Part
from engine.providers.endpoint import Endpoint
from engine.providers.failures import Failure, from_error
from engine.providers.model import Request, Stop
from engine.providers.repair import Message
from engine.providers.schemas import without_open_objects
from engine.providers.traits import PDF
from engine.providers.wires.base import Json, Parser, Wire, data_url, only_text, openai_usage
from engine.providers.wires.thinking import InlineThinking
from engine.surrogates import encode_json, well_formed

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "eos_token"), "end"),
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "end"),  # passed on by gateways
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "sensitive"), "refusal"),
}
_GAVE_UP = ("error", "network_error", "insufficient_system_resource")
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_MAY_BE_CLAUDE = ("anthropic/", "~anthropic/", "openrouter/")
_CALL_FIELDS = ("index", "id", "type", "function")
# Gemini refuses a call that it did not sign, such as one from another model, without this.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatParser(Parser):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._by_id: dict[str, Part] = {}
        self._by_index: dict[int | None, Part] = {}
        self._details: list[Json] = []
        self._text = InlineThinking(draft)

    def end(self) -> None:
        self._text.flush()
        super().end()

    def on_event(self, event: Json) -> None:
        if event.get("error"):
            raise from_error(event)
        if usage := event.get("usage"):
            self.draft.usage = openai_usage(usage, "prompt_tokens", "completion_tokens")
            if isinstance(cost := usage.get("cost"), int | float) and 0 <= cost < 1e6:
                # With the user's own key for the provider, `cost` is only OpenRouter's fee.
                details = (usage.get("is_byok") and usage.get("cost_details")) or {}
                self.draft.charged = cost + (details.get("upstream_inference_cost") or 0)
        for choice in event.get("choices") or ():
            if choice.get("error"):
                raise from_error(choice["error"])
            self._on_delta(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                self._finish(reason, str(choice.get("native_finish_reason") or ""))

    def _finish(self, reason: str, native: str) -> None:
        if "malformed_function_call" in f"{reason} {native}".lower():
            failure = Failure("passing", f"the model wrote a malformed call ({native or reason})")
            failure.most_retries = 2
            raise failure
        if reason in _GAVE_UP:
            raise Failure("passing", f"the server gave up in the middle of the reply ({reason})")
        self._text.flush()
        if self.draft.why and not self.draft.stop:
            self.draft.stop = "refusal"
        self.draft.end_for(reason, _STOPS)
        if self.draft.stop == "refusal":
            self.draft.why = self.draft.why or reason

    def _on_delta(self, delta: Json) -> None:
        draft = self.draft
        for field in _REASONING_FIELDS:
            if thought := delta.get(field):
                part = draft.current("thinking")
                part.opaque["field"] = field
                draft.write(part, thought)
                break
        for detail in delta.get("reasoning_details") or ():
            self._on_detail(detail)
        if isinstance(content := delta.get("content"), list):
            for piece in content:
                self._on_typed(piece)
        elif content:
            self._text.write(content)
        if refusal := delta.get("refusal"):
            draft.why += refusal
        for call in delta.get("tool_calls") or ():
            self._on_call(call)

    def _on_typed(self, piece: Json) -> None:
        if piece.get("type") not in ("thinking", "reasoning"):
            self._text.write(piece.get("text") or "")
            return
        thought = piece.get(piece["type"]) or piece.get("text")
        if isinstance(thought, list):  # Mistral's
            thought = "".join(each.get("text", "") for each in thought)
        self.draft.write(self.draft.current("thinking"), thought)

    def _on_detail(self, detail: Json) -> None:
        """OpenRouter's signed reasoning arrives in pieces, and must go back whole."""
        if not self._details:
            self.draft.current("thinking").opaque["reasoning_details"] = self._details
        last = self._details[-1] if self._details else {}
        if "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self._details.append(detail)
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _on_call(self, call: Json) -> None:
        """Servers get `index` and `id` wrong in every way, so neither is trusted alone."""
        function = call.get("function") or {}
        id, index, name = str(call.get("id") or ""), call.get("index"), function.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        part = self._by_index.get(index)
        if id and (known := self._by_id.get(id)) is not part:
            part = None if name and index not in self._by_index else known
        if part is None or (name and _starts_another(part, name, arguments)):
            part = self.draft.open_call(id, name)
        self._by_index[index] = self._by_index[None] = self._by_id[id] = part
        part.name = part.name or well_formed(name)
        part.opaque.update({k: v for k, v in call.items() if v and k not in _CALL_FIELDS})
        self.draft.write(part, arguments)


def _starts_another(part: Part, name: str, arguments: str) -> bool:
    """Whether a chunk that names a tool begins a call. Some servers repeat the name instead."""
    if part.name and part.name != name:
        return True
    if not arguments.lstrip().startswith("{"):
        return False
    try:
        json.loads("".join(part.pieces))
    except ValueError:
        return False
    return True


class Chat(Wire):
    path = "/chat/completions"
    parser = ChatParser
    media_in_results = False

    def options(self, request: Request) -> Json:
        fields: Json = {"stream_options": {"include_usage": True}}
        # Strict compatible servers refuse OpenAI's newer fields.
        openai = self.endpoint.host == "api.openai.com"
        if request.max_tokens:
            renamed = (
                openai or self.endpoint.cloud == "azure" or "max_tokens" in self.refused_fields
            )
            fields["max_completion_tokens" if renamed else "max_tokens"] = request.max_tokens
        if effort := self.traits.effort(request.reasoning):
            fields["reasoning_effort"] = effort
        if request.must_call and self.offered(request.tools):
            # Under `tool_choice`, llama.cpp lets a model write prose for ever and call nothing.
            form = {"name": "call", "schema": {"anyOf": list(map(_call_schema, request.must_call))}}
            fields["response_format"] = {"type": "json_schema", "json_schema": form}
        if request.stop_at:
            fields["stop"] = [request.stop_at]
        if openai and request.cache_key:
            fields["prompt_cache_key"] = request.cache_key[:64]
        if is_openrouter(self.endpoint) and self.model_id.startswith(_MAY_BE_CLAUDE):
            fields["cache_control"] = {"type": "ephemeral"}
        return fields

    def preamble(self, system: str, tools: Sequence[ToolSpec]) -> tuple[Json, list[Json]]:
        fields = (
            {"tools": [_tool(tool, self.traits.open_objects) for tool in tools]} if tools else {}
        )
        return fields, [{"role": "system", "content": system}] if system else []

    def messages(self, message: Message, with_reasoning: bool) -> list[Json]:
        match message:
            case UserItem():
                parts = list(self.content(message))
                return [{"role": "user", "content": only_text(parts) or list(map(_part, parts))}]
            case ToolResultsItem():
                return [
                    {"role": "tool", "tool_call_id": result.tool_use_id, "content": result.content}
                    for result in message.results
                ]
            case AssistantItem():
                reply: Json = {"role": "assistant", "content": message.text or None}
                if calls := message.calls:
                    reply["tool_calls"] = [self._call(call) for call in calls]
                    if self.endpoint.provider in ("gemini", "vertex"):
                        reply["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
                if self.traits.always_reasoning and "reasoning_content" not in self.refused_fields:
                    reply["reasoning_content"] = ""
                return [reply | self._reasoning(message) if with_reasoning else reply]

    def _call(self, call: ToolUseBlock) -> Json:
        function = {"name": call.name, "arguments": encode_json(call.input).decode()}
        return {**self.own(call), "id": call.id, "type": "function", "function": function}

    def _reasoning(self, message: AssistantItem) -> Json:
        fields: Json = {}
        for block in message.blocks:
            if isinstance(block, ThinkingBlock):
                own = self.own(block)
                if (field := own.get("field")) in _REASONING_FIELDS:
                    fields[field] = fields.get(field, "") + block.thinking
                if "reasoning_details" in own:
                    fields["reasoning_details"] = own["reasoning_details"]
        return fields


def is_openrouter(endpoint: Endpoint) -> bool:
    return endpoint.provider == "openrouter" or endpoint.host.endswith("openrouter.ai")


def _call_schema(tool: ToolSpec) -> Json:
    properties = {"name": {"const": tool.name}, "arguments": tool.input_schema}
    return {"type": "object", "properties": properties, "required": [*properties]}


def _tool(tool: ToolSpec, open_objects: bool) -> Json:
    function: Json = {"name": tool.name, "description": tool.description}
    schema = tool.input_schema if open_objects else without_open_objects(tool.input_schema)
    if schema is not None:
        function["parameters"] = schema
    return {"type": "function", "function": function}


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type == PDF:
        return {"type": "file", "file": {"filename": part.name, "file_data": data_url(part)}}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}
