"""How a pending entry is put to the user."""

from engine.protocol.entries import AskRaised, Entry, QuestionRaised
from engine.protocol.views import PromptRequest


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
                rules=ask.rules,
                purpose="permission",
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
                purpose="question" if raised.plan is None else "plan",
            )
    raise TypeError(f"entry {entry.id} is not a prompt")


def call_behind(entry: Entry) -> str | None:
    """The id of the tool call that waits for this prompt."""
    payload = entry.payload
    return payload.tool_use_id if isinstance(payload, AskRaised | QuestionRaised) else None
