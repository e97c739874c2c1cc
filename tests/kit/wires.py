"""Encoders for the three wire formats. An instance encodes one reply."""

import json
import time
import uuid
from abc import ABC, abstractmethod
from typing import Any

from kit.steps import Content, Reasoning, Text, ToolCall, Usage

Json = dict[str, Any]


class Wire(ABC):
    """Call start, then open/delta/close for each block, then end. Each returns SSE text."""

    def __init__(self, request: Json, usage: Usage) -> None:
        self.request = request
        self.usage = usage
        self.model = request.get("model")
        self.id = uuid.uuid4().hex[:24]
        self.created = int(time.time())
        self.blocks: list[Json] = []

    @abstractmethod
    def start(self) -> str: ...

    @abstractmethod
    def open(self, step: Content) -> str: ...

    @abstractmethod
    def delta(self, step: Content, piece: str) -> str: ...

    @abstractmethod
    def close(self, step: Content, whole: str) -> str: ...

    @abstractmethod
    def end(self) -> str: ...

    @abstractmethod
    def result(self) -> Json:
        """The reply so far, as the body of a non-streaming response."""

    @staticmethod
    def error(status: int, message: str) -> Json:
        kind = {429: "rate_limit_error"}.get(status, "invalid_request_error")
        kind = "server_error" if status >= 500 else kind
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _sse(data: Json, *, named: bool = True) -> str:
    head = f"event: {data['type']}\n" if named else ""
    return f"{head}data: {json.dumps(data, ensure_ascii=False, separators=(',', ':'))}\n\n"


class Chat(Wire):
    """OpenAI Chat Completions. Reasoning uses the de facto `reasoning_content` field."""

    def __init__(self, request: Json, usage: Usage) -> None:
        super().__init__(request, usage)
        self.message: Json = {"role": "assistant", "content": None}

    def _envelope(self, kind: str, **fields: Any) -> Json:
        head = {"id": f"chatcmpl-{self.id}", "object": kind, "created": self.created}
        return {**head, "model": self.model, **fields}

    def _chunk(self, delta: Json, finish: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _sse(self._envelope("chat.completion.chunk", choices=[choice]), named=False)

    def _usage(self) -> Json:
        sent, made = self.usage.input_tokens, self.usage.output_tokens
        return {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}

    def _finish(self) -> str:
        return "tool_calls" if self.blocks else "stop"

    @staticmethod
    def _field(step: Content) -> str:
        return "content" if isinstance(step, Text) else "reasoning_content"

    def start(self) -> str:
        return self._chunk({"role": "assistant", "content": ""})

    def open(self, step: Content) -> str:
        if not isinstance(step, ToolCall):
            return ""
        call = {"id": step.id, "type": "function", "function": {"name": step.name, "arguments": ""}}
        self.blocks.append(call)
        return self._chunk({"tool_calls": [{"index": len(self.blocks) - 1, **call}]})

    def delta(self, step: Content, piece: str) -> str:
        if isinstance(step, ToolCall):
            call = {"index": len(self.blocks) - 1, "function": {"arguments": piece}}
            return self._chunk({"tool_calls": [call]})
        return self._chunk({self._field(step): piece})

    def close(self, step: Content, whole: str) -> str:
        if isinstance(step, ToolCall):
            self.blocks[-1]["function"]["arguments"] = whole
            self.message["tool_calls"] = self.blocks
        else:
            self.message[self._field(step)] = (self.message.get(self._field(step)) or "") + whole
        return ""

    def end(self) -> str:
        out = self._chunk({}, self._finish())
        if (self.request.get("stream_options") or {}).get("include_usage"):
            last = self._envelope("chat.completion.chunk", choices=[], usage=self._usage())
            out += _sse(last, named=False)
        return out + "data: [DONE]\n\n"

    def result(self) -> Json:
        choice = {"index": 0, "message": self.message, "finish_reason": self._finish()}
        return self._envelope("chat.completion", choices=[choice], usage=self._usage())


class Responses(Wire):
    """OpenAI Responses."""

    sequence = -1

    def _event(self, kind: str, **fields: Any) -> str:
        self.sequence += 1
        return _sse({"type": f"response.{kind}", "sequence_number": self.sequence, **fields})

    def _item(self, stage: str) -> str:
        index = len(self.blocks) - 1
        return self._event(f"output_item.{stage}", output_index=index, item=self.blocks[-1])

    def _inside(self, kind: str, **fields: Any) -> str:
        index = len(self.blocks) - 1
        return self._event(kind, item_id=self.blocks[-1]["id"], output_index=index, **fields)

    def start(self) -> str:
        pending = {**self.result(), "status": "in_progress", "usage": None}
        return "".join(self._event(kind, response=pending) for kind in ("created", "in_progress"))

    def open(self, step: Content) -> str:
        key = f"{self.id}{len(self.blocks)}"
        if isinstance(step, ToolCall) and step.custom:
            call = {"call_id": step.id, "name": step.name, "input": ""}
            self.blocks.append({"type": "custom_tool_call", "id": f"ctc_{key}", **call})
            return self._item("added")
        if isinstance(step, ToolCall):
            call = {"call_id": step.id, "name": step.name, "arguments": "", "status": "in_progress"}
            self.blocks.append({"type": "function_call", "id": f"fc_{key}", **call})
            return self._item("added")
        if isinstance(step, Reasoning):
            item = {"type": "reasoning", "id": f"rs_{key}", "summary": []}
            self.blocks.append({**item, "encrypted_content": f"sealed{key}"})
            part: Json = {"type": "summary_text", "text": ""}
            return self._item("added") + self._inside(
                "reasoning_summary_part.added", summary_index=0, part=part
            )
        item = {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": []}
        self.blocks.append({**item, "status": "in_progress"})
        part = {"type": "output_text", "text": "", "annotations": []}
        return self._item("added") + self._inside("content_part.added", content_index=0, part=part)

    def delta(self, step: Content, piece: str) -> str:
        if isinstance(step, ToolCall):
            kind = "custom_tool_call_input" if step.custom else "function_call_arguments"
            return self._inside(f"{kind}.delta", delta=piece)
        if isinstance(step, Reasoning):
            return self._inside("reasoning_summary_text.delta", summary_index=0, delta=piece)
        return self._inside("output_text.delta", content_index=0, delta=piece, logprobs=[])

    def close(self, step: Content, whole: str) -> str:
        item = self.blocks[-1]
        if isinstance(step, ToolCall) and step.custom:
            item.update(input=whole, status="completed")
            out = self._inside("custom_tool_call_input.done", input=whole)
        elif isinstance(step, ToolCall):
            item.update(arguments=whole, status="completed")
            out = self._inside("function_call_arguments.done", name=step.name, arguments=whole)
        elif isinstance(step, Reasoning):
            part: Json = {"type": "summary_text", "text": whole}
            item.update(summary=[part])
            out = self._inside("reasoning_summary_text.done", summary_index=0, text=whole)
            out += self._inside("reasoning_summary_part.done", summary_index=0, part=part)
        else:
            part = {"type": "output_text", "text": whole, "annotations": []}
            item.update(content=[part], status="completed")
            out = self._inside("output_text.done", content_index=0, text=whole, logprobs=[])
            out += self._inside("content_part.done", content_index=0, part=part)
        return out + self._item("done")

    def end(self) -> str:
        return self._event("completed", response=self.result())

    def result(self) -> Json:
        sent, made = self.usage.input_tokens, self.usage.output_tokens
        return {
            "id": f"resp_{self.id}",
            "object": "response",
            "created_at": self.created,
            "model": self.model,
            "status": "completed",
            "output": self.blocks,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": sent,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": made,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": sent + made,
            },
        }


class Messages(Wire):
    """Anthropic Messages."""

    def _block(self, stage: str, **fields: Any) -> str:
        return _sse({"type": f"content_block_{stage}", "index": len(self.blocks) - 1, **fields})

    def start(self) -> str:
        usage = {"input_tokens": self.usage.input_tokens, "output_tokens": 1}
        message = {**self.result(), "stop_reason": None, "usage": usage}
        return _sse({"type": "message_start", "message": message}) + _sse({"type": "ping"})

    def open(self, step: Content) -> str:
        if isinstance(step, ToolCall):
            self.blocks.append({"type": "tool_use", "id": step.id, "name": step.name, "input": {}})
        elif isinstance(step, Reasoning):
            self.blocks.append({"type": "thinking", "thinking": "", "signature": ""})
        else:
            self.blocks.append({"type": "text", "text": ""})
        return self._block("start", content_block=self.blocks[-1])

    def delta(self, step: Content, piece: str) -> str:
        if isinstance(step, ToolCall):
            return self._block("delta", delta={"type": "input_json_delta", "partial_json": piece})
        kind = self.blocks[-1]["type"]
        return self._block("delta", delta={"type": f"{kind}_delta", kind: piece})

    def close(self, step: Content, whole: str) -> str:
        block, out = self.blocks[-1], ""
        if isinstance(step, ToolCall):
            block["input"] = {} if isinstance(step.arguments, str) else dict(step.arguments)
        else:
            block[block["type"]] = whole
        if isinstance(step, Reasoning):
            signature = block["signature"] = f"signed{self.id}"
            out = self._block("delta", delta={"type": "signature_delta", "signature": signature})
        return out + self._block("stop")

    def end(self) -> str:
        delta = {"stop_reason": self.result()["stop_reason"], "stop_sequence": None}
        usage = {"output_tokens": self.usage.output_tokens}
        last = {"type": "message_delta", "delta": delta, "usage": usage}
        return _sse(last) + _sse({"type": "message_stop"})

    def result(self) -> Json:
        calls = any(block["type"] == "tool_use" for block in self.blocks)
        return {
            "id": f"msg_{self.id}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": self.blocks,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": vars(self.usage),
        }

    @staticmethod
    def error(status: int, message: str) -> Json:
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = kinds.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
