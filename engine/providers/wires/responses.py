"""OpenAI Responses. Nothing is stored on the server: reasoning travels encrypted."""

from collections.abc import Sequence

from engine.protocol.items import (
    AssistantItem,
    Attachment,
    Block,
    TextBlock,
    ToolResult,
    ToolResultsItem,
    ToolSpec,
    ToolUseBlock,
    UserItem,
)
from engine.providers.draft import Draft, Part
from engine.providers.failures import from_error
from engine.providers.model import Request, Stop
from engine.providers.repair import Message
from engine.providers.search import WHOLE, search_kind, searched_for
from engine.providers.traits import PDF
from engine.providers.wires.base import Json, Parser, Wire, data_url, only_text, openai_usage
from engine.surrogates import encode_json

_REPLAYED = ("type", "id", "summary", "encrypted_content")
_STOPS: dict[str, Stop] = {
    "completed": "end",
    "max_output_tokens": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
}
_CUSTOM = "custom_tool_call"  # its input is plain text, not JSON


class ResponsesParser(Parser):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._parts: dict[str, Part] = {}

    def on_event(self, event: Json) -> None:
        draft = self.draft
        match event.get("type", "").removeprefix("response."):
            case "refusal.delta":
                draft.why += event["delta"]
            case "output_text.delta":
                draft.write(self._find(event) or draft.current("text"), event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                draft.write(self._find(event) or draft.current("thinking"), event["delta"])
            case "function_call_arguments.delta" | "custom_tool_call_input.delta":
                draft.write(self._find(event) or draft.parts[-1], event["delta"])
            case "reasoning_summary_part.added":
                if (part := self._find(event)) and part.pieces:
                    draft.write(part, "\n\n")
            case "output_item.added":
                self._open(event)
            case "output_item.done":
                if part := self._find(event) or self._open(event):
                    self._close(part, event["item"])
            case "completed" | "incomplete" as status:
                self._finish(event["response"], status)
            case "failed":
                self._count(event["response"])
                raise from_error(event["response"].get("error") or "the response failed")
            case kind if kind == "error" or event.get("error"):
                raise from_error(event)

    @staticmethod
    def _key(event: Json) -> str:
        """llama.cpp sends no `output_index`."""
        item = event.get("item") or {}
        return str(event.get("output_index", event.get("item_id") or item.get("id")))

    def _find(self, event: Json) -> Part | None:
        return self._parts.get(self._key(event))

    def _open(self, event: Json) -> Part | None:
        item = event["item"]
        match item["type"]:
            case "function_call":
                part = self.draft.open_call(item.get("call_id") or "", item["name"])
            case kind if kind == _CUSTOM:
                part = self.draft.open_call(item.get("call_id") or "", item["name"])
                part.plain, part.opaque["type"] = True, _CUSTOM
            case "reasoning":
                part = self.draft.open("thinking")
            case "message":
                part = self.draft.open("text")
            case kind if kind == WHOLE:
                part = self.draft.open("opaque")
            case _:
                return None
        self._parts[self._key(event)] = part
        return part

    def _close(self, part: Part, item: Json) -> None:
        if part.kind == "opaque":
            part.opaque.update(item)
            self.draft.tell(_search_notice(item))
            return
        for piece in item.get("content") or ():
            self.draft.why = piece.get("refusal") or self.draft.why
        if notes := [
            n for piece in item.get("content") or () for n in piece.get("annotations") or ()
        ]:
            part.opaque["annotations"] = notes
        if not part.pieces:  # it came whole, with no deltas
            pieces = item.get("summary") or item.get("content") or ()
            text = "\n\n".join(piece.get("text", "") for piece in pieces)
            self.draft.write(part, item.get("arguments") or item.get("input") or text)
        if item.get("encrypted_content"):
            part.opaque.update({key: item[key] for key in _REPLAYED if key in item})
        elif part.kind != "thinking":
            part.opaque.update({key: item[key] for key in ("id", "phase") if item.get(key)})

    def _count(self, response: Json) -> None:
        if usage := response.get("usage"):
            self.draft.usage = openai_usage(usage, "input_tokens", "output_tokens")

    def _finish(self, response: Json, status: str) -> None:
        self._count(response)
        if self.draft.why:
            self.draft.stop = "refusal"
        reason = (response.get("incomplete_details") or {}).get("reason")
        self.draft.end_for(reason or response.get("status") or status, _STOPS)
        self.end()


class Responses(Wire):
    path = "/responses"
    parser = ResponsesParser
    history_field = "input"

    def options(self, request: Request) -> Json:
        fields: Json = {"store": False}
        effort = self.traits.effort(request.reasoning)
        if effort or self.traits.reasons:
            fields["reasoning"] = {"summary": "auto"} | ({"effort": effort} if effort else {})
            fields["include"] = ["reasoning.encrypted_content"]
        if request.max_tokens:
            fields["max_output_tokens"] = request.max_tokens
        if request.cache_key:
            fields["prompt_cache_key"] = request.cache_key[:64]
        return fields

    def preamble(self, system: str, tools: Sequence[ToolSpec]) -> tuple[Json, list[Json]]:
        own = [{"type": "web_search"}] if self.traits.searches else []
        fields: Json = {"tools": [*map(_tool, tools), *own]} if tools else {}
        return fields | ({"instructions": system} if system else {}), []

    def messages(self, message: Message, with_reasoning: bool) -> list[Json]:
        match message:
            case UserItem():
                return [{"role": "user", "content": list(map(_part, self.content(message)))}]
            case ToolResultsItem():
                return [self._output(result) for result in message.results]
            case AssistantItem():
                sealed = any(
                    search_kind(block) or "encrypted_content" in self.own(block)
                    for block in message.blocks
                )
                items = (self._item(block, with_reasoning and sealed) for block in message.blocks)
                return [item for item in items if item]

    def results(self, results: ToolResultsItem, reply: AssistantItem) -> list[Json]:
        custom = {call.id for call in reply.calls if self._is_custom(call)}
        return [
            output | {"type": f"{_CUSTOM}_output"} if output["call_id"] in custom else output
            for output in self.messages(results, False)
        ]

    def _is_custom(self, call: ToolUseBlock) -> bool:
        return self.traits.patches and self.own(call).get("type") == _CUSTOM

    def _output(self, result: ToolResult) -> Json:
        parts = list(self.content(result))
        output = only_text(parts) or list(map(_part, parts))
        return {"type": "function_call_output", "call_id": result.tool_use_id, "output": output}

    def _item(self, block: Block, with_reasoning: bool) -> Json | None:
        own = self.own(block)
        # Ids tie reasoning to the output that it led to: either is refused without the other.
        tie = {"id": own["id"]} if with_reasoning and "id" in own else {}
        match block:
            case TextBlock():
                item: Json = {"type": "message", "role": "assistant", "content": block.text}
                if tie:
                    notes = own.get("annotations", [])
                    text = {"type": "output_text", "text": block.text, "annotations": notes}
                    item |= {"content": [text], "status": "completed", **tie}
                return item | {"phase": own["phase"]} if "phase" in own else item
            case ToolUseBlock() if self._is_custom(block):
                call = {"name": block.name, "input": block.input.get("input", "")}
                return {"type": _CUSTOM, "call_id": block.id, **call, **tie}
            case ToolUseBlock():
                if own.get("type") == _CUSTOM:  # made by another model; its id names its kind
                    tie = {}
                call = {"name": block.name, "arguments": encode_json(block.input).decode()}
                return {"type": "function_call", "call_id": block.id, **call, **tie}
        replayable = "encrypted_content" in own or search_kind(block)
        return own if with_reasoning and replayable else None


def _search_notice(item: Json) -> str:
    action = item.get("action") or {}
    if item.get("status") == "failed":
        return "The web search failed"
    if url := action.get("url"):
        return f"Read {url}"
    return searched_for(action.get("queries") or [action.get("query")])


def _tool(tool: ToolSpec) -> Json:
    if tool.grammar:
        form = {"type": "grammar", "syntax": "lark", "definition": tool.grammar}
        description = f"{tool.description} Send it as it is, not as JSON."
        return {"type": "custom", "name": tool.name, "description": description, "format": form}
    # Strict mode, the default here, would make every optional argument required.
    function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    return {"type": "function", **function, "strict": False}


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.media_type == PDF:
        return {"type": "input_file", "filename": part.name, "file_data": data_url(part)}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
