"""The model's tools for servers' resources."""

from collections.abc import Sequence
from typing import Protocol

from engine.protocol.items import Attachment, Image
from engine.tools.needs import Confirm, Need, Uses
from engine.tools.tool import Arguments, Context, Output, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions

_READS = Uses(read_only=True, asks=False)


class Library(Protocol):
    def resources(self) -> dict[str, str]: ...
    async def read_resource(self, mention: str) -> Attachment: ...


def _guarded(server: str, context: Context) -> tuple[bool, bool]:
    """Whether a rule for all of the server's tools denies it, and whether one asks."""
    deny, ask = (any(r.names(f"mcp__{server}__*") for r in rules) for rules in context.guards())
    return deny, ask


class ListArguments(Arguments):
    server: str = ""


class ListResources(Tool[ListArguments]):
    name = "list_resources"
    description = "List the resources of the MCP servers, or of one. A {name} in a URI is a blank."
    arguments = ListArguments
    concurrent = True

    def __init__(self, library: Library) -> None:
        self._library = library

    def needs(self, args: ListArguments, context: Context) -> Sequence[Need]:
        return [_READS]

    async def run(self, args: ListArguments, context: Context, options: RunOptions) -> Output:
        rows: dict[str, list[str]] = {}
        for mention, description in self._library.resources().items():
            server, _, uri = mention.partition(":")
            rows.setdefault(server, []).extend([f"{uri}  {description}"] * bool(uri))
        rows = {server: own for server, own in rows.items() if not _guarded(server, context)[0]}
        if args.server and args.server not in rows:
            raise ToolError(
                f"{args.server} has no resources. These do: {', '.join(rows) or 'none'}."
            )
        wanted = [args.server] if args.server else rows
        lists = (
            "\n".join([f"Server {each}:", *(rows[each] or ["(none listed)"])]) for each in wanted
        )
        return Output("\n\n".join(lists) or "No server has resources.")


class ReadArguments(Arguments):
    server: str
    uri: str


class ReadResource(Tool[ReadArguments]):
    name = "read_resource"
    description = "Read an MCP server's resource: one that is listed, or that a result links to."
    arguments = ReadArguments
    concurrent = True

    def __init__(self, library: Library) -> None:
        self._library = library

    def needs(self, args: ReadArguments, context: Context) -> Sequence[Need]:
        if not any(each.startswith(f"{args.server}:") for each in self._library.resources()):
            raise ToolError(f"{args.server} has no resources. list_resources names those that do.")
        denied, asks = _guarded(args.server, context)
        if denied:
            raise ToolError(f"A rule denies the server {args.server}.")
        return [Confirm(f"A rule asks about the server {args.server}.") if asks else _READS]

    def preview(self, args: ReadArguments, context: Context) -> Preview:
        return Preview(f"Read {args.uri} from {args.server}")

    async def run(self, args: ReadArguments, context: Context, options: RunOptions) -> Output:
        found = await self._library.read_resource(f"{args.server}:{args.uri}")
        if not found.data:
            return Output(found.text)
        if reason := options.refuses_media(found.media_type):
            raise ToolError(f"Cannot show {args.uri}: {reason}")
        content = f"{args.uri} ({found.media_type}) is attached."
        if found.media_type.startswith("image/"):
            return Output(content, images=(Image(found.media_type, found.data),))
        return Output(content, attachments=(found,))
