"""What a hook's exit status and output mean."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct, field

from engine.config.hooks import HookEvent

MAX_OUTPUT_BYTES = 2_000_000
MAX_TEXT_CHARS = 10_000
_UNHEARD: tuple[HookEvent, ...] = ("notification", "session_end", "post_compact")
_ONLY_ADDING: tuple[HookEvent, ...] = ("session_start", "subagent_start")  # they cannot block
_BLOCKING = ("deny", "block")
_ASKING = ("ask", "defer")
# `allow` and `approve` are understood, and grant nothing.
_DECISIONS = ("", "continue", "allow", "approve", "rewrite", *_BLOCKING, *_ASKING)


class BrokenHook(Exception):
    """Its text completes "The hook ..."."""


@dataclass(frozen=True)
class Reply:
    block: str | None = None
    ask: str | None = None
    unchecked: str | None = None  # why the hook could not answer
    halt: str | None = None  # `"continue": false`
    input: dict[str, Any] | None = None
    result: str | None = None
    context: str | None = None
    notice: str | None = None
    allows: bool = False  # which grants nothing


class _Permission(Struct):
    behavior: str = ""
    message: str | None = None
    interrupt: bool = False


class _Specific(Struct, rename="camel"):
    permission_decision: str | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None
    decision: _Permission | None = None
    updated_tool_output: Any = None
    updated_mcp_output: Any = field(default=None, name="updatedMCPToolOutput")


class _Printed(Struct, rename="camel"):
    decision: str | None = None
    message: str | None = None
    reason: str | None = None
    input: dict[str, Any] | None = None
    result: str | None = None
    go_on: bool = field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    hook_specific_output: _Specific | None = None


def read_reply(status: int, stdout: bytes, stderr: bytes, event: HookEvent, claude: bool) -> Reply:
    complaint = stderr.decode(errors="replace").strip()
    heard = event not in _UNHEARD and (claude or event != "pre_compact")
    if status == 2 and heard and event not in _ONLY_ADDING:
        return Reply(block=_reason(complaint))
    if status:
        last_line = complaint.rpartition("\n")[2][:200].rstrip(".")
        raise BrokenHook(f"exited with status {status}{last_line and ': '}{last_line}")
    text = stdout.decode("utf-8-sig", errors="replace").strip()
    if not text or not heard:
        return Reply()
    if not text.startswith("{"):
        if event == "session_start" or (claude and event in ("user_prompt", "prompt_expansion")):
            return Reply(context=_cut(text))
        if claude:
            return Reply()
    if len(stdout) > MAX_OUTPUT_BYTES:
        raise BrokenHook(f"printed over {MAX_OUTPUT_BYTES:,} bytes")
    try:
        return _from_json(msgspec.json.decode(text, type=_Printed))
    except (msgspec.DecodeError, RecursionError) as error:
        raise BrokenHook(f"did not print the JSON object it should ({error})") from None


def _from_json(printed: _Printed) -> Reply:
    specific = printed.hook_specific_output or _Specific()
    permission = specific.decision or _Permission()
    words = (printed.decision, specific.permission_decision, permission.behavior)
    decisions = {(word or "").lower() for word in words}
    given = (
        specific.permission_decision_reason,
        permission.message,
        printed.reason,
        printed.message,
    )
    reason = _reason(next(filter(None, given), None))
    halt = reason if permission.interrupt else None
    output = (printed.result, specific.updated_tool_output, specific.updated_mcp_output)
    if decisions.intersection(_BLOCKING):
        decisions = {"block"}
    if unknown := decisions.difference(_DECISIONS):
        raise BrokenHook(f"gave the unknown decision {min(unknown)[:40]!r}")
    if "rewrite" in decisions and printed.input is None:
        raise BrokenHook("decided `rewrite` without an `input`")
    return Reply(
        block=reason if "block" in decisions else None,
        ask=reason if decisions.intersection(_ASKING) else None,
        halt=halt if printed.go_on else _reason(printed.stop_reason),
        input=printed.input if "rewrite" in decisions else specific.updated_input,
        result=next((_as_result(each) for each in output if each is not None), None),
        context=_cut(specific.additional_context or "") or None,
        notice=_cut(printed.system_message or "") or None,
        allows=bool(decisions & {"allow", "approve"}),
    )


def _as_result(output: Any) -> str:
    """It comes in the shape of the `tool_response` that the hook was given."""
    if isinstance(output, dict):
        texts = [output.get(key) for key in ("stdout", "stderr", "content")]
        if known := [text for text in texts if isinstance(text, str)]:
            return "\n".join(filter(None, known))
    return output if isinstance(output, str) else msgspec.json.encode(output).decode()


def _reason(text: str | None) -> str:
    return _cut((text or "").strip()) or "it gave no reason."


def _cut(text: str) -> str:
    return text[:MAX_TEXT_CHARS]
