"""What a hook's exit status and output mean."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct, field

from engine.config.hooks import HookEvent

MAX_OUTPUT_BYTES = 2_000_000
MAX_TEXT_CHARS = 10_000
_ANSWERED: tuple[HookEvent, ...] = ("pre_tool", "post_tool", "user_prompt", "stop")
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


class _Specific(Struct, rename="camel"):
    permission_decision: str | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None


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
    if status == 2 and event in _ANSWERED:
        return Reply(block=_reason(complaint))
    if status:
        last_line = complaint.rpartition("\n")[2][:200].rstrip(".")
        raise BrokenHook(f"exited with status {status}{last_line and ': '}{last_line}")
    text = stdout.decode("utf-8-sig", errors="replace").strip()
    if not text or event not in (*_ANSWERED, "session_start"):
        return Reply()
    if not text.startswith("{"):
        if event == "session_start" or (claude and event == "user_prompt"):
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
    decisions = {(word or "").lower() for word in (printed.decision, specific.permission_decision)}
    reason = _reason(specific.permission_decision_reason or printed.reason or printed.message)
    if decisions.intersection(_BLOCKING):
        decisions = {"block"}
    if unknown := decisions.difference(_DECISIONS):
        raise BrokenHook(f"gave the unknown decision {min(unknown)[:40]!r}")
    if "rewrite" in decisions and printed.input is None:
        raise BrokenHook("decided `rewrite` without an `input`")
    return Reply(
        block=reason if "block" in decisions else None,
        ask=reason if decisions.intersection(_ASKING) else None,
        halt=None if printed.go_on else _reason(printed.stop_reason),
        input=printed.input if "rewrite" in decisions else specific.updated_input,
        result=printed.result,
        context=_cut(specific.additional_context or "") or None,
        notice=_cut(printed.system_message or "") or None,
    )


def _reason(text: str | None) -> str:
    return _cut((text or "").strip()) or "The hook gave no reason."


def _cut(text: str) -> str:
    return text[:MAX_TEXT_CHARS]
