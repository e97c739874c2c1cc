"""What a tool is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar, dataclass_transform

import msgspec
from msgspec import Struct, field

from engine.errors import TillerError
from engine.masking import Masker
from engine.protocol.items import Attachment, FileSeen, Image, Question, Todo, ToolSpec
from engine.tools.jobs.table import Jobs
from engine.tools.needs import Need, Uses
from engine.tools.processes import Processes
from engine.tools.sandbox.sandbox import Sandbox
from engine.tools.seen import Seen
from engine.tools.verdicts import RunOptions
from engine.tools.workspace import Workspace

A = TypeVar("A")
PathName = Annotated[str, msgspec.Meta(min_length=1, max_length=4096)]
FolderName = Annotated[str, msgspec.Meta(max_length=4096)]  # empty means the project's


class ToolError(TillerError):
    """The call cannot be done. The model reads why."""


@dataclass_transform(frozen_default=True)
class Arguments(Struct, frozen=True):
    """A tool's input. Its schema is derived from the fields."""


class Context(Struct, frozen=True):
    workspace: Workspace
    masker: Masker
    processes: Processes
    hidden: Callable[[Path], bool]  # whether a `read` deny rule covers a path free of links
    sandbox: Sandbox
    jobs: Jobs
    seen: Seen = field(default_factory=Seen)  # known during a review


class Preview(Struct, frozen=True):
    """What the user is shown when asked about a call."""

    summary: str
    command: str | None = None
    diff: str | None = None
    basis: str | None = None


class Output(Struct, frozen=True):
    content: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    diff: str | None = None
    todos: tuple[Todo, ...] | None = None
    seen: FileSeen | None = None


class Tool(ABC, Generic[A]):
    """`needs` and `preview` may block: they are called in a thread."""

    name: str
    description: str
    arguments: type[A]
    brief: str | None = None  # a one-line description; only tools with one reach tiny models
    concurrent = False
    runs_commands = False  # a rule for all of `bash` binds it too

    def spec(self, compact: bool) -> ToolSpec:
        shape: type = self.arguments  # mypy takes `type[A]` for unhashable
        schema = _plain_schema(shape)
        if not compact:
            return ToolSpec(self.name, self.description, schema)
        few = {name: {"type": schema["properties"][name]["type"]} for name in schema["required"]}
        return ToolSpec(self.name, self.brief or self.description, schema | {"properties": few})

    def parse(self, raw: dict[str, Any]) -> A:
        # Models send null for "not given", and numbers as strings.
        given = {name: value for name, value in raw.items() if value is not None}
        try:
            return msgspec.convert(given, self.arguments, strict=False)
        except msgspec.ValidationError as error:
            names = ", ".join(self.spec(compact=False).input_schema.get("properties", ()))
            raise ToolError(f"Bad arguments for {self.name}: {error}. It takes: {names}.") from None

    def needs(self, args: A, context: Context) -> Sequence[Need]:
        return [Uses()]

    def targets(self, args: A, context: Context) -> list[Path]:
        """The files that the call is sure to change."""
        return []

    def preview(self, args: A, context: Context) -> Preview | Question:
        """Raises ToolError if the call is bound to fail."""
        return Preview(f"Use {self.name}", command=as_shown(args))

    @abstractmethod
    async def run(self, args: A, context: Context, options: RunOptions) -> Output: ...


def as_shown(args: object) -> str | None:
    shown = msgspec.json.format(msgspec.json.encode(args)).decode()
    return None if shown == "{}" else shown


@cache
def _plain_schema(arguments: type) -> dict[str, Any]:
    """A schema without references, unions or bounds, which some servers refuse."""
    (root,), parts = msgspec.json.schema_components([arguments], ref_template="{name}")

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            return plain(parts[node["$ref"]])
        if "anyOf" in node:
            return plain(next(part for part in node["anyOf"] if part.get("type") != "null"))
        kept = {"type": node.get("type", "string")}
        kept |= {key: node[key] for key in ("enum", "required") if key in node}
        if "items" in node:
            kept["items"] = plain(node["items"])
        if "properties" in node:
            kept["properties"] = {name: plain(part) for name, part in node["properties"].items()}
        return kept

    return plain(root)
