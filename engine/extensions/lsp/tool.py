"""The tool that asks a language server where a symbol is."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from engine.extensions.lsp import messages as m
from engine.extensions.lsp.connection import Broken, Declined
from engine.extensions.lsp.dialogue import Dialogue, about
from engine.extensions.lsp.ledger import lines_of
from engine.extensions.lsp.servers import LanguageServers
from engine.extensions.lsp.texts import read_text
from engine.text import one_line
from engine.tools.needs import Need, Reads
from engine.tools.output import leading_rows
from engine.tools.tool import Arguments, Context, Output, PathName, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions
from engine.tools.workspace import real

LOOKUP_SECONDS = 30.0
_SHOWN, _DEEPEST = 200, 8
_PLACES_TRIED = 10  # The first mention of a name may be in a comment.
_KINDS = (
    "symbol file module namespace package class method property field constructor enum interface "
    "function variable constant string number boolean array object key null member struct event "
    "operator parameter"
)
_HAVE_LOCALS = ("method", "constructor", "function")
_LOCATIONS: Any = m.Location | list[m.Location] | None
_SYMBOLS: Any = list[m.Symbol] | None
_Hit = tuple[Path | None, int, str]  # with a line from 0, and a label unless that line is quoted


class LookupArguments(Arguments):
    find: Literal["definition", "references", "symbols"]
    path: PathName
    name: Annotated[str, Meta(max_length=500)] = ""
    line: Annotated[int, Meta(ge=1)] | None = None


class CodeLookup(Tool[LookupArguments]):
    name = "code_lookup"
    arguments = LookupArguments
    concurrent = True
    aliases: ClassVar = {"symbol": "name", "query": "name", "operation": "find"}

    def __init__(self, servers: LanguageServers, withholds: Callable[[Path], bool]) -> None:
        self._servers, self._withholds = servers, withholds
        kinds = " ".join(servers.offered)
        self.description = (
            "Ask a language server for the definition of, or the references to, a name that occurs "
            "in the file at path (on line, if it means several things there). `symbols` outlines "
            f"that file or, with name, searches the project's code of that kind. For {kinds}."
        )

    def needs(self, args: LookupArguments, context: Context) -> Sequence[Need]:
        return [Reads(context.workspace.locate(args.path))]

    def preview(self, args: LookupArguments, context: Context) -> Preview:
        return Preview(f"Find the {args.find} of {args.name or args.path}")

    async def run(self, args: LookupArguments, context: Context, options: RunOptions) -> Output:
        path = real(context.workspace.locate(args.path))
        if not (args.name.strip() or args.find == "symbols"):
            raise ToolError(f"Give the name whose {args.find} you want.")
        if not path.exists():
            from engine.tools.misses import no_such_path

            raise await asyncio.to_thread(no_such_path, args.path, context)
        if path.is_dir():
            raise ToolError(f"{args.path} is a folder. Name a file, which selects the language.")
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                server = await self._servers.ready_for(path)
                text = server.checker.latest.texts[path]
                hits = await _look_up(server.dialogue, args, path, text)
        except TimeoutError:
            raise ToolError("The language server is busy. Use grep, or try again later.") from None
        except Declined as error:
            raise ToolError(f"The language server cannot tell: {error}. Use grep.") from None
        except Broken as error:
            raise ToolError(f"The language server {error}. Use grep.") from None
        outline = args.find == "symbols" and not args.name.strip()
        rows, total = await asyncio.to_thread(self._rows, hits, context, outline)
        rows = leading_rows(rows, options.settings.max_tool_output)
        if len(rows) < total:
            rows.append(f"[The first {len(rows)} of {total:,}.]")
        return Output("\n".join(rows) or f"The language server finds no {args.find}.")

    def _rows(self, hits: list[_Hit], context: Context, outline: bool) -> tuple[list[str], int]:
        """A server may name any file, so only the project's are quoted."""
        workspace, mask, withheld = context.workspace, context.masker.mask, cache(self._withholds)

        @cache
        def lines_in(path: Path) -> list[str]:
            text = read_text(path) if workspace.holds(path) else None
            context.masker.look([path] if text else ())
            return lines_of(mask(text or ""))

        kept = [(p, line, label) for p, line, label in dict.fromkeys(hits) if p and not withheld(p)]
        rows = []
        for path, line, label in kept[:_SHOWN]:
            place = str(line + 1) if outline else f"{workspace.show(path)}:{line + 1}"
            label = label or one_line("".join(lines_in(path)[line : line + 1]))
            rows.append(f"{place}: {label}" if label else place)
        return rows, len(kept)


async def _look_up(dialogue: Dialogue, args: LookupArguments, path: Path, text: str) -> list[_Hit]:
    if args.find == "symbols":
        if query := args.name.strip():
            symbols = await dialogue.ask("workspace/symbol", {"query": query}, _SYMBOLS)
        else:
            symbols = await dialogue.ask("textDocument/documentSymbol", about(path), _SYMBOLS)
        return list(_flattened(symbols or (), path))
    for position in _positions(args, text)[:_PLACES_TRIED]:
        params = about(path) | {"position": position, "context": {"includeDeclaration": True}}
        if found := await dialogue.ask(f"textDocument/{args.find}", params, _LOCATIONS):
            places = found if isinstance(found, list) else [found]
            hits = [(m.path_of(p.uri), p.range.start.line if p.range else 0, "") for p in places]
            return sorted(hits, key=lambda hit: (str(hit[0]), hit[1]))
    return []


def _positions(args: LookupArguments, text: str) -> list[dict[str, int]]:
    """Of the name's last part, the nearest to the given line first."""
    last = (re.findall(r"[\w$]+", args.name) or [args.name.strip()])[-1]
    mentions = re.compile(rf"(?<![\w$]){re.escape(last)}(?![\w$])")
    found = [
        (number, line[: each.start()], args.name.strip() not in line)
        for number, line in enumerate(lines_of(text))
        if last in line
        for each in mentions.finditer(line[:2000])
    ]
    if not found:
        raise ToolError(f"{last} does not occur in {args.path}. Try `symbols` with that name.")
    found.sort(key=lambda each: (abs(each[0] + 1 - args.line) if args.line else 0, each[2]))
    if args.line:  # Elsewhere, the name may mean something else.
        found = [each for each in found if each[0] == found[0][0]]
    return [
        {"line": number, "character": len(start.encode("utf-16-le")) // 2}
        for number, start, _ in found
    ]


def _flattened(symbols: Sequence[m.Symbol], path: Path, depth: int = 0) -> Iterator[_Hit]:
    def line_of(symbol: m.Symbol) -> int:
        range = symbol.selection_range or (symbol.location and symbol.location.range)
        return range.start.line if range else 0

    in_one_file = not any(each.location for each in symbols)
    for symbol in sorted(symbols, key=line_of) if in_one_file else symbols:
        kind = dict(enumerate(_KINDS.split())).get(symbol.kind, "symbol")
        place = m.path_of(symbol.location.uri) if symbol.location else path
        yield place, line_of(symbol), f"{'  ' * depth}{kind} {one_line(symbol.name)}"
        if kind not in _HAVE_LOCALS and depth < _DEEPEST:
            yield from _flattened(symbol.children or (), path, depth + 1)
