"""What a `stream` event carries."""

from typing import Any

from engine.protocol.base import Data
from engine.protocol.entries import Entry, ItemAdded
from engine.protocol.items import Item, ToolResult, Usage


class BaseStream(Data, tag_field="type"):
    pass


class Thinking(BaseStream, tag="thinking"):
    text: str


class Text(BaseStream, tag="text"):
    text: str


class ToolUseStart(BaseStream, tag="tool_use_start"):
    """The model has begun to write a call."""

    id: str
    name: str


class ToolUseDelta(BaseStream, tag="tool_use_delta"):
    id: str
    text: str  # a piece of the arguments' JSON


class Retrying(BaseStream, tag="retrying"):
    """The reply so far is void. Another attempt starts in `delay` seconds."""

    attempt: int
    of: int
    delay: float
    reason: str


class ToolUse(BaseStream, tag="tool_use"):
    """The call starts to run."""

    id: str
    name: str
    input: dict[str, Any]


class ToolResultDelta(BaseStream, tag="tool_result_delta"):
    id: str
    text: str


class ToolResultReady(BaseStream, tag="tool_result"):
    result: ToolResult


class MessageHistory(BaseStream, tag="message_history"):
    """Entries that have joined the transcript, on disk already.

    They are `item`, `cancelled`, `compaction`, `supersede` and `note` entries. An assistant item
    takes the place of the text, thinking and calls streamed before it.
    """

    entries: tuple[Entry, ...]

    @property
    def items(self) -> list[Item]:
        return [each.payload.item for each in self.entries if isinstance(each.payload, ItemAdded)]


class UsageReport(BaseStream, tag="usage"):
    usage: Usage
    cost: float | None = None


class Notice(BaseStream, tag="notice"):
    text: str


class SteeringDelivered(BaseStream, tag="steering_delivered"):
    text: str
    message_id: str = ""


class Done(BaseStream, tag="done"):
    """The turn ended with this final reply."""

    text: str = ""


class Failed(BaseStream, tag="error"):
    """The turn ended badly. The transcript gets the same words as a `cancelled` entry."""

    message: str
    limit: bool = False  # it was stopped by a limit, not by a fault
    bad_config: bool = False


class SubagentStart(BaseStream, tag="subagent_start"):
    handle_id: str
    task: str


class SubagentUpdate(BaseStream, tag="subagent_update"):
    handle_id: str
    activity: str


class SubagentDone(BaseStream, tag="subagent_done"):
    handle_id: str
    status: str


# What a model produces while it writes.
Delta = Thinking | Text | ToolUseStart | ToolUseDelta | Retrying | Notice

StreamPayload = (
    Delta
    | ToolUse
    | ToolResultDelta
    | ToolResultReady
    | MessageHistory
    | UsageReport
    | SteeringDelivered
    | Done
    | Failed
    | SubagentStart
    | SubagentUpdate
    | SubagentDone
)
