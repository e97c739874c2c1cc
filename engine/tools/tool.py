"""What a tool is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar, dataclass_transform

import msgspec
from msgspec import Struct, field

from engine.errors import TillerError
from engine.masking import Masker
from engine.protocol.items import Attachment, FileSeen, Image, Question, Todo, ToolSpec
from engine.protocol.settings import Settings
from engine.tools.arguments import Stray, signature
from engine.tools.jobs.table import Jobs
from engine.tools.needs import Need, Uses
from engine.tools.permissions.rules import Rule
from engine.tools.processes import Processes
from engine.tools.sandbox.sandbox import Sandbox
from engine.tools.seen import Seen
from engine.tools.verdicts import RunOptions
from engine.tools.workspace import Workspace

A = TypeVar("A")
PathName = Annotated[str, msgspec.Meta(min_length=1, max_length=4096)]
FolderName = Annotated[str, msgspec.Meta(max_length=4096)]  # empty means the project's
DEFAULT_SETTINGS = Settings()
_REMARKS = ("description", "explanation", "justification", "reason")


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
    asks_first: Callable[[Path], bool]  # the same for an ask rule
    sandbox: Sandbox
    jobs: Jobs
    guards: Callable[[], tuple[list[Rule], list[Rule]]]  # the deny rules, and the ask rules
    seen: Seen = field(default_factory=Seen)  # known during a review
    needs: Sequence[Need] = ()  # those of the call, known during its run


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
    also_seen: tuple[FileSeen, ...] = ()


class Tool(ABC, Generic[A]):
    """`needs` and `preview` may block: they are called in a thread."""

    name: str
    description: str
    arguments: type[A]
    brief: str | None = None  # a one-line description; only tools with one reach tiny models
    brief_arguments: tuple[str, ...] = ()  # what they are offered besides the required ones
    concurrent = False
    runs_commands = False  # a rule for all of `bash` binds it too
    starts_commands = False  # so its review settles how they are confined
    aliases: ClassVar[Mapping[str, str]] = {}  # other agents' names, besides the common ones
    unlisted: tuple[str, ...] = ()  # arguments that are understood, but not offered

    @property
    def schema(self) -> dict[str, Any]:
        shape: type = self.arguments  # mypy takes `type[A]` for unhashable
        return _plain_schema(shape)

    def describe(self, settings: Settings) -> str:
        """For a description that names the limits in force."""
        return self.description

    def spec(self, compact: bool, settings: Settings = DEFAULT_SETTINGS) -> ToolSpec:
        schema, known = self.schema, self.schema["properties"]
        if compact:
            names = (*schema["required"], *self.brief_arguments)
            few = {name: {"type": known[name]["type"]} for name in names}
            return ToolSpec(self.name, self.brief or self.description, schema | {"properties": few})
        listed = {name: part for name, part in known.items() if name not in self.unlisted}
        return ToolSpec(self.name, self.describe(settings), schema | {"properties": listed})

    def translate(self, raw: dict[str, Any]) -> dict[str, Any]:
        """For what other agents say in another unit or shape. It must not raise."""
        return raw

    def stands_for(self, raw: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
        """The tool and arguments, if this call is just a way to call another."""
        return None

    def tolerates(self, stray: Stray) -> bool:
        """Whether a call with this unknown argument still does what was meant."""
        return stray.name in _REMARKS

    def parse(self, raw: dict[str, Any]) -> A:
        # Models send null for "not given".
        given = {name: value for name, value in raw.items() if value is not None}
        try:
            return msgspec.convert(given, self.arguments, strict=False)
        except msgspec.ValidationError as error:
            raise self.bad_arguments(str(error).replace("`$.", "`")) from None

    def bad_arguments(self, why: str) -> ToolError:
        takes = signature(self.spec(compact=False).input_schema)
        return ToolError(f"Bad arguments for {self.name}: {why}. It takes: {takes}.")

    def needs(self, args: A, context: Context) -> Sequence[Need]:
        return [Uses()]

    def targets(self, args: A, context: Context) -> list[Path]:
        """The files that the call is sure to change."""
        return []

    def equivalents(self, args: A, context: Context) -> list[tuple[str, dict[str, Any]]]:
        """Calls of other tools that would do the same, so that their hooks bind this one."""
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
