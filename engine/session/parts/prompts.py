"""How a pending entry is put to the user."""

from typing import Literal

from engine.protocol.entries import AskRaised, Entry, QuestionRaised
from engine.protocol.views import PromptRequest

_REACHES: dict[str | None, Literal["network", "outside"]] = {
    "network": "network",
    "outside": "outside",
}


def request_for(entry: Entry) -> PromptRequest:
    match entry.payload:
        case AskRaised() as ask:
            return PromptRequest(
                id=ask.id,
                kind="confirm",
                title="Permission needed",
                prompt=ask.summary,
                raised_at=entry.ts_ms,
                tool=ask.tool or "tool",
                why=ask.why,
                protected_why=ask.protected_why,
                command=ask.command,
                diff=ask.diff,
                reach=_REACHES.get(ask.basis),
                rules=ask.rules,
                purpose="permission",
                call_id=ask.tool_use_id,
            )
        case QuestionRaised() as raised:
            return PromptRequest(
                id=raised.id,
                kind="question",
                title=raised.question.header,
                prompt=raised.question.prompt,
                raised_at=entry.ts_ms,
                question=raised.question,
                plan=raised.plan,
                modes=raised.modes,
                purpose="question" if raised.plan is None else "plan",
            )
    raise TypeError(f"entry {entry.id} is not a prompt")


def call_behind(entry: Entry) -> str | None:
    """The id of the tool call that waits for this prompt."""
    payload = entry.payload
    return payload.tool_use_id if isinstance(payload, AskRaised | QuestionRaised) else None
