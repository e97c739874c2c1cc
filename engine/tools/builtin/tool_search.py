"""`tool_search` and `tool_call`, which stand in for MCP tools that are too many to offer.

Definitions arrive as a result, at the end of the history. Adding them to the list of tools instead
would change the start of the request, and so void every provider's prompt cache.
"""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import groupby
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, structs

from engine.protocol.items import ToolSpec, ToolUseBlock
from engine.tools.needs import Need
from engine.tools.tool import Arguments, Context, Output, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions

GO_BETWEENS = ("tool_search", "tool_call")
_LISTED_CHARS = 4000
_ALSO_NAMED = 15


def is_searchable(name: str) -> bool:
    return name.startswith("mcp__")


def tool_behind(call: ToolUseBlock) -> str:
    return str(call.input.get("name")) if call.name == ToolCall.name else call.name


class SearchArguments(Arguments):
    query: Annotated[str, Meta(min_length=1, max_length=2000)]
    limit: Annotated[int, Meta(ge=1)] = 5


class CallArguments(Arguments):
    name: Annotated[str, Meta(min_length=1)]
    arguments: dict[str, Any] = {}  # noqa: RUF012  (msgspec copies it)


class ToolSearch(Tool[SearchArguments]):
    name = "tool_search"
    description = (
        "Get the definitions of MCP tools, by keywords or by name. Then use them through tool_call."
    )
    arguments = SearchArguments
    concurrent = True

    def __init__(self, tools: Mapping[str, Tool[Any]]) -> None:
        self._tools = tools

    def spec_for(self, hidden: Sequence[ToolSpec]) -> ToolSpec:
        description = f"{self.description} There are:\n{_listing(hidden)}"
        return structs.replace(self.spec(compact=False), description=description)

    def needs(self, args: SearchArguments, context: Context) -> Sequence[Need]:
        return []

    def preview(self, args: SearchArguments, context: Context) -> Preview:
        return Preview(f"Search the tools for {args.query}")

    async def run(self, args: SearchArguments, context: Context, options: RunOptions) -> Output:
        names = [name for name in self._tools if is_searchable(name) and options.may_use(name)]
        specs = [self._tools[name].spec(compact=False) for name in names]
        if not (found := await asyncio.to_thread(_ranked, specs, args.query)):
            return Output(f"No tool matches. There are:\n{_listing(specs) or '(none)'}")
        rows: list[str] = []
        room = options.settings.max_tool_output - _ALSO_NAMED * 70
        for spec in found[: args.limit]:
            room -= len(definition := msgspec.json.encode(spec)) + 1
            if rows and room < 0:
                break
            rows.append(definition.decode())
        if others := found[len(rows) :][:_ALSO_NAMED]:
            rows.append(f"[Also matching: {', '.join(spec.name for spec in others)}]")
        return Output("\n".join(rows))


class ToolCall(Tool[CallArguments]):
    """It never runs: a call of it is taken as one of the tool that it names."""

    name = "tool_call"
    description = "Call a tool that tool_search has found, with arguments that fit its schema."
    arguments = CallArguments
    aliases: ClassVar = {"tool": "name", "tool_name": "name"} | dict.fromkeys(
        ("args", "input", "parameters"), "arguments"
    )

    @property
    def schema(self) -> dict[str, Any]:
        free = {"type": "object", "additionalProperties": True}
        return super().schema | {"properties": {"name": {"type": "string"}, "arguments": free}}

    def stands_for(self, raw: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
        name, arguments = raw.get("name"), raw.get("arguments") or {}
        plain = isinstance(name, str) and isinstance(arguments, dict) and name != self.name
        return (str(name), arguments) if plain and raw.keys() <= {"name", "arguments"} else None

    def needs(self, args: CallArguments, context: Context) -> Sequence[Need]:
        raise ToolError("Name the tool to call, and put all its arguments in `arguments`.")

    async def run(self, args: CallArguments, context: Context, options: RunOptions) -> Output:
        raise AssertionError("`needs` has refused it")


def _listing(specs: Sequence[ToolSpec]) -> str:
    """A line for each server. Each has an equal share of the room for its tools' names."""
    servers = [
        (server, [spec.name.split("__", 2)[2] for spec in group])
        for server, group in groupby(specs, lambda spec: spec.name.split("__")[1])
    ]
    lines = []
    for server, names in servers:
        listed, share = ", ".join(names), _LISTED_CHARS // len(servers)
        if len(listed) > share:
            listed = f"{listed[:share].rpartition(', ')[0]}, ..."
        lines.append(f"mcp__{server}__* ({len(names)} tools): {listed}")
    return "\n".join(lines)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text))


def _ranked(specs: Sequence[ToolSpec], query: str) -> list[ToolSpec]:
    """Those that the query names, or else those that share words with it, the best first."""
    import sqlite3

    asked = set(re.findall(r"[\w-]+", query.lower()))
    named = [spec for spec in specs if spec.name.lower() in asked]
    if named or not (words := _words(query)):
        return named
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE tools USING fts5(name, text, schema, tokenize=porter)")
        texts = ((s.name, s.description, str(s.input_schema["properties"])) for s in specs)
        rows = ([" ".join(_words(text)) for text in row] for row in texts)
        index.executemany("INSERT INTO tools VALUES (?, ?, ?)", rows)
        found = index.execute(
            "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 8, 2, 1)",
            [" OR ".join(f'"{word}"' for word in words)],
        )
        ranked = [specs[row - 1] for (row,) in found]
    return sorted(ranked, key=lambda spec: spec.name.split("__", 2)[2].lower() != query.lower())
