"""Items: the messages that make up the history the model sees."""

from typing import Any, Literal

from engine.protocol.base import Data, Sparse

Mode = Literal["sandbox", "ask", "edit", "plan", "dontask", "bypass"]
MODES: tuple[Mode, ...] = ("sandbox", "ask", "edit", "plan", "dontask", "bypass")


def parse_mode(name: str) -> Mode | None:
    name = name.strip().lower()
    return "bypass" if name == "auto" else next((mode for mode in MODES if mode == name), None)


class Image(Sparse):
    media_type: str
    data: str  # base64


class FileSeen(Sparse):
    """A version of a file that the model was shown, or that it made."""

    path: str
    digest: str  # SHA-256 of its bytes
    lines: tuple[tuple[int, int], ...] | None = None  # the ranges shown, if not all of it
    edit_of: str | None = None  # the version edited: this one is known only if that one was


class Attachment(Sparse):
    """A file that travels with a message: `text`, or base64 `data` of a `media_type`.

    A client may give `path` alone, with a range of lines if it likes. The session then reads the
    file, under the `read` rules.
    """

    name: str = ""
    media_type: str = "text/plain"
    data: str = ""
    text: str = ""
    path: str | None = None
    first_line: int | None = None
    last_line: int | None = None
    seen: FileSeen | None = None


class BaseBlock(Sparse, tag_field="type", kw_only=True):
    provider: str | None = None  # who made `opaque`; nobody else is sent it
    opaque: dict[str, Any] | None = None  # signatures and the like, replayed untouched


class TextBlock(BaseBlock, tag="text"):
    text: str


class ThinkingBlock(BaseBlock, tag="thinking"):
    thinking: str


class ToolUseBlock(BaseBlock, tag="tool_use"):
    id: str
    name: str
    input: dict[str, Any]
    problem: str | None = None  # why the arguments were unusable; such a call is never run


class OpaqueBlock(BaseBlock, tag="opaque"):
    """A whole block that only its provider understands."""


Block = TextBlock | ThinkingBlock | ToolUseBlock | OpaqueBlock


class ToolResult(Sparse):
    tool_use_id: str
    content: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    # For the screen only:
    diff: str | None = None  # unified
    outcome: str | None = None  # "cancelled", "denied" or "unknown" if it did not run to its end
    # For `write`, which replaces only what the model has seen:
    seen: FileSeen | None = None
    also_seen: tuple[FileSeen, ...] = ()  # the further files of a patch

    @property
    def files_seen(self) -> tuple[FileSeen, ...]:
        return (self.seen, *self.also_seen) if self.seen else self.also_seen


class BaseItem(Sparse, tag_field="type"):
    pass


class SystemItem(BaseItem, tag="system"):
    text: str


LAST_OUTPUT = "Its last output:"  # the second line of the news that a job has ended
_OUTSIDE = "[From outside the conversation: "


Reason = Literal["interrupted", "restored", "plan_on", "plan_off", "plan_approved", "plan", "skill"]


class UserItem(BaseItem, tag="user"):
    text: str
    # Where the text came from, unless it is an ordinary prompt. The user typed those tagged
    # "steer". "iteration" is a loop's prompt, which counts as theirs.
    # "shell" holds `$ command`, a line break and the output of a `!` command.
    synthetic: str | None = None
    images: tuple[Image, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    reason: Reason | None = None  # of a reminder that Tiller itself acts on
    told: dict[str, str] | None = None  # the topics that it brings up to date, each with a digest
    command_lines: int = 1  # of a `!` command
    new_errors: dict[str, int] | None = None  # how many of those that it lists each call caused

    @property
    def typed(self) -> bool:
        return self.synthetic in (None, "steer", "iteration")

    @property
    def shell(self) -> tuple[str, str]:
        """The command and its output."""
        lines = self.text.removeprefix("$ ").split("\n", self.command_lines)
        return "\n".join(lines[: self.command_lines]), "".join(lines[self.command_lines :])

    @property
    def is_reminder(self) -> bool:
        """Whether Tiller says this of its own accord. The user sees it as that."""
        own_view = self.outside or self.synthetic == "shell" or self.reason == "interrupted"
        return not (self.typed or own_view or self.reason == "plan_approved")

    @classmethod
    def from_outside(cls, source: str, text: str, synthetic: str) -> "UserItem":
        return cls(f"{_OUTSIDE}{' '.join(source.split())}]\n{text}", synthetic)

    @property
    def outside(self) -> tuple[str, str] | None:
        """The source and text, if this is an outside event."""
        if self.typed or not self.text.startswith(_OUTSIDE):
            return None
        source, _, text = self.text.removeprefix(_OUTSIDE).partition("]\n")
        return source, text


class AssistantItem(BaseItem, tag="assistant"):
    blocks: tuple[Block, ...]
    # A digest of the request that this answers. Signed reasoning is valid only after that request.
    binding: str | None = None

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.blocks if isinstance(block, TextBlock))

    @property
    def calls(self) -> list[ToolUseBlock]:
        return [block for block in self.blocks if isinstance(block, ToolUseBlock)]


class ToolResultsItem(BaseItem, tag="tool_results"):
    results: tuple[ToolResult, ...]


class UnknownItem(BaseItem, tag="unknown"):
    """Holds the place of an item from another release, so that indices stay right."""

    raw: dict[str, Any] | None = None


Item = SystemItem | UserItem | AssistantItem | ToolResultsItem | UnknownItem


class Todo(Sparse):
    content: str
    status: Literal["pending", "in_progress", "completed"]
    active_form: str | None = None


class Option(Sparse):
    label: str
    description: str | None = None


class Question(Data):
    header: str
    prompt: str
    options: tuple[Option, ...] = ()
    multi: bool = False


class Usage(Data):
    """`input_tokens` leaves out the cached ones, on every wire."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_input_tokens + self.cache_creation_input_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_input_tokens + other.cache_read_input_tokens,
            self.cache_creation_input_tokens + other.cache_creation_input_tokens,
        )


class ToolSpec(Sparse):
    name: str
    description: str
    input_schema: dict[str, Any]
    # In Lark. Where the wire allows, the one argument, `input`, is written as plain text.
    grammar: str | None = None


QueueKind = Literal["steer", "follow_up"]


class QueuedMessage(Data):
    """A steer joins the running turn at its next step. A follow-up starts the next turn."""

    id: str
    kind: QueueKind
    text: str
    attachments: tuple[Attachment, ...] = ()
    synthetic: str | None = None
    survives_cancel: bool = False  # queued by a program, which has no prompt to return it to
    urgent: bool = False  # a steer for which the calls that have not begun are skipped
    command_lines: int = 1  # as in a user item


class Repeat(Data):
    """A prompt that `/every` sends again and again."""

    number: int
    seconds: int
    text: str
    began_ms: int
    due_ms: int
    runs: int = 0
