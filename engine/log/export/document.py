"""The current branch as the transcript shows it, masked, and ready for either readable format."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from engine.log.codec import decode_entry
from engine.log.replay import Lineage, lines_at
from engine.log.state import State, title_from
from engine.masking import Masker
from engine.protocol import entries as e
from engine.protocol import items as i
from engine.text import map_strings, without_escapes

_SUBJECT_KEYS = ("command", "pattern", "path", "url", "prompt", "task")
_LAST_DATE_MS = 253_402_300_799_000  # the end of the year 9999


@dataclass
class Prompt:
    item: i.UserItem

    @property
    def speaker(self) -> str:
        return "You, steering" if self.item.synthetic == "steer" else "You"

    @property
    def attached(self) -> list[str]:
        return [each.name or each.path or each.media_type for each in self.item.attachments]


@dataclass
class Reply:
    text: str


@dataclass
class Call:
    name: str
    input: dict[str, Any]
    result: i.ToolResult | None = None

    @property
    def subject(self) -> str:
        return title_from(next((str(self.input[k]) for k in _SUBJECT_KEYS if k in self.input), ""))

    @property
    def status(self) -> str:
        if self.result is None:
            return "no result"
        if self.result.outcome == "unknown":
            return "outcome unknown"
        return self.result.outcome or ("failed" if self.result.is_error else "")

    def sections(self) -> Iterator[tuple[str, str]]:
        """Each block of code to show, after its language."""
        if self.input.keys() == {"command"}:
            yield "sh", str(self.input["command"])
        elif self.result and self.result.diff:
            yield "diff", self.result.diff
        elif self.input:
            yield "json", json.dumps(self.input, ensure_ascii=False, indent=2)
        if self.result and self.result.content:
            yield "text", self.result.content


@dataclass
class Aside:
    """Reasoning, a summary, a note or an interruption."""

    title: str
    text: str = ""
    markdown: bool = True


Part = Prompt | Reply | Call | Aside


@dataclass
class Document:
    title: str
    facts: dict[str, str]
    parts: list[Part] = field(default_factory=list)


def read_document(lineage: Lineage, masker: Masker) -> Document:
    def clean(text: str) -> str:
        return masker.mask(without_escapes(text).replace("\r", ""))

    state = lineage.replay()
    # The prompt is masked before it is shortened, or the start of a secret would remain.
    title = " ".join(clean(state.name or "").split()) or title_from(clean(state.first_request))
    facts = {name: clean(value) for name, value in _facts(lineage, state).items() if value}
    document = Document(title or "Untitled session", facts)
    document.parts += (Aside(clean(warning)) for warning in lineage.warnings)
    calls: dict[str, Call] = {}
    for entry in filter(None, map(decode_entry, lines_at(lineage.paths, state.history.transcript))):
        # Masking has to come before any escaping, which would disguise a secret.
        masked = msgspec.convert(map_strings(msgspec.to_builtins(entry), clean, clean), e.Entry)
        document.parts += _parts(masked.payload, calls)
    return document


def _facts(lineage: Lineage, state: State) -> dict[str, str | None]:
    started = None
    if lineage.header and 0 < (ms := lineage.header.created_at_ms) < _LAST_DATE_MS:
        started = f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M} UTC"
    return {
        "Started": started,
        "Model": state.settings.model,
        "Folder": lineage.header.cwd if lineage.header else None,
        "Session": lineage.paths[-1].stem,
    }


def _parts(payload: e.Payload, calls: dict[str, Call]) -> Iterator[Part]:
    match payload:
        case e.ItemAdded(i.UserItem(synthetic="shell") as item):
            command, output = item.shell
            yield Call("shell", {"command": command}, i.ToolResult("", output))
        case e.ItemAdded(i.UserItem(outside=(source, text))):
            yield Aside(f"From {source}", text, markdown=False)
        case e.ItemAdded(i.UserItem() as item) if item.typed:
            yield Prompt(item)
        case e.ItemAdded(i.UserItem(text=text, is_reminder=True)):
            yield Aside("Tiller to the model", text, markdown=False)
        case e.ItemAdded(i.AssistantItem(blocks)):
            yield from _reply_parts(blocks, calls)
        case e.ItemAdded(i.ToolResultsItem(results)):
            for result in results:
                if call := calls.pop(result.tool_use_id, None):
                    call.result = result
                else:
                    yield Call("tool", {}, result)
        case e.Cancelled(reason):
            yield Aside(reason[:1].upper() + reason[1:])
        case e.Compacted(digest, title=title):
            yield Aside(title, _words(digest))
        case e.Superseded(digest):
            yield Aside("Continued from a summary", _words(digest))
        case e.Noted(title, text, markdown) if not e.is_private(payload):
            yield Aside(title, text, markdown)


def _reply_parts(blocks: Iterable[i.Block], calls: dict[str, Call]) -> Iterator[Part]:
    for block in blocks:
        if isinstance(block, i.TextBlock) and block.text.strip():
            yield Reply(block.text)
        elif isinstance(block, i.ThinkingBlock) and block.thinking.strip():
            yield Aside("Reasoning", block.thinking)
        elif isinstance(block, i.ToolUseBlock):
            calls[block.id] = Call(block.name, block.input)
            yield calls[block.id]


def _words(digest: Iterable[i.Item]) -> str:
    worded = i.SystemItem | i.UserItem | i.AssistantItem
    return "\n\n".join(item.text for item in digest if isinstance(item, worded))
