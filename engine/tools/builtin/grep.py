import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from msgspec import Meta

from engine.text import plural
from engine.tools.globs import translate
from engine.tools.needs import Need, Reads
from engine.tools.output import leading_rows
from engine.tools.tool import (
    Arguments,
    Context,
    FolderName,
    Output,
    PathName,
    Preview,
    Tool,
    ToolError,
)
from engine.tools.verdicts import RunOptions
from engine.tools.walk import all_ignored
from engine.tools.workspace import real

if TYPE_CHECKING:
    from engine.tools.searching import Line, Search

_SHOWN = 300
_FEWEST_PER_FILE = 10
_MOST_UNHEADED = 3  # rows of a file that each repeat its path
_WIDTH = 300
_SECRET_CHARS = 10_000  # masked on each side of a match, so that no cut splits a secret
_SECOND_LOOK_SECONDS = 2
_MODES = {"files_with_matches": "files", "count_matches": "count"}
_TYPES = {
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,h",
    "csharp": "cs",
    "js": "js,jsx,mjs,cjs,vue",
    "javascript": "js,jsx,mjs,cjs",
    "kotlin": "kt,kts",
    "markdown": "md",
    "py": "py,pyi",
    "python": "py,pyi",
    "ruby": "rb",
    "rust": "rs",
    "ts": "ts,tsx,mts,cts",
    "typescript": "ts,tsx,mts,cts",
    "yaml": "yaml,yml",
}
_Lines = Annotated[int, Meta(ge=0, le=1000)]


class GrepArguments(Arguments):
    pattern: PathName
    path: FolderName = "."
    glob: FolderName = ""
    ignore_case: bool = False
    literal: bool = False
    context: _Lines = 0
    output_mode: Literal["content", "files", "count"] = "content"
    include_ignored: bool = False
    limit: Annotated[int, Meta(ge=0)] = _SHOWN
    before: _Lines = 0
    after: _Lines = 0

    @property
    def most(self) -> int:
        return min(self.limit or _SHOWN, _SHOWN)


class Grep(Tool[GrepArguments]):
    name = "grep"
    description = (
        "Search a file or folder for a regular expression, line by line. Gives path:line:text, "
        f"or a path with its lines below; {_SHOWN} matches at most. glob picks files, such as "
        "*.{ts,tsx} or !tests/**. context is lines around each match. Skips binary files, and "
        "those that git ignores."
    )
    brief = "Find which files contain a text."
    arguments = GrepArguments
    aliases: ClassVar = {"-A": "after", "-B": "before", "-F": "literal", "output": "output_mode"}
    unlisted = ("before", "after", "limit")
    concurrent = True

    def translate(self, raw: dict[str, Any]) -> dict[str, Any]:
        given = dict(raw)
        if isinstance(mode := given.get("output_mode"), str):
            given["output_mode"] = _MODES.get(mode, mode)
        if isinstance(given.get("case_sensitive"), bool) and "ignore_case" not in given:
            given["ignore_case"] = not given.pop("case_sensitive")
        if isinstance(given.get("type"), str) and not given.get("glob"):
            kind = given.pop("type").lower()
            given["glob"] = " ".join(f"*.{each}" for each in _TYPES.get(kind, kind).split(","))
        # These ask for what it does anyway.
        usual = (("-n", True), ("multiline", False), ("offset", 0))
        return {name: value for name, value in given.items() if (name, value) not in usual}

    def needs(self, args: GrepArguments, context: Context) -> Sequence[Need]:
        return [Reads(context.workspace.locate(args.path))]

    def preview(self, args: GrepArguments, context: Context) -> Preview:
        return Preview(f"Search {args.path} for {args.pattern}")

    async def run(self, args: GrepArguments, context: Context, options: RunOptions) -> Output:
        from engine.tools.searching import Search

        root = await asyncio.to_thread(_root, args, context)
        flags = ["--ignore-case"] * args.ignore_case + ["--fixed-strings"] * args.literal
        search, seconds = Search(args.pattern, flags, root, context), options.settings.bash_timeout
        counts, notes = await _count(search, args, root, context, seconds)
        files, rows = sorted(counts, key=str), []
        if args.output_mode == "content" and files:
            shares = _shares(files, counts, args.most)
            around = (args.before or args.context, args.after or args.context)
            lines = await search.lines(list(shares), max(shares.values()), around, seconds)
            rows = await asyncio.to_thread(_content, shares, counts, lines, around, context)
        else:
            for file in files[: args.most]:
                count = f":{counts[file]}" * (args.output_mode == "count")
                rows.append((context.workspace.show(file) + count, True))
        texts = leading_rows([text for text, _ in rows], options.settings.max_tool_output)
        total = sum(counts.values())
        summary = f"{plural(total, 'line')} in {plural(len(files), 'file')}"
        shown = sum(counted for _, counted in rows[: len(texts)])
        if shown < (total if args.output_mode == "content" else len(files)):
            notes.append(f"{shown} shown, of {summary}. Narrow the pattern, the path or the glob.")
        elif args.output_mode == "count" and files:
            notes.append(f"{summary}.")
        if search.late:
            notes.append(f"The search was stopped after {seconds} s. Narrow it.")
        if search.unreadable:
            notes.append("Some files could not be read.")
        texts = texts if files else ["No matches."]
        return Output("\n".join([*texts, *(f"[{note}]" for note in notes)]))


def _root(args: GrepArguments, context: Context) -> Path:
    from engine.tools.misses import no_such_path
    from engine.tools.searching import is_binary

    root = real(context.workspace.locate(args.path))
    if not root.exists():
        advice = "A pattern for files goes in glob." * ("*" in args.path)
        raise no_such_path(args.path, context, advice)
    if not (root.is_dir() or root.is_file()):
        raise ToolError(f"There is no regular file or folder at {args.path}.")
    if root.is_file() and is_binary(root):
        raise ToolError(f"{args.path} is a binary file. Search it with `grep -a` in bash.")
    return root


def _picker(globs: str, root: Path, cwd: Path) -> Callable[[Path], bool]:
    """For patterns between spaces or commas, from the folder searched or from the project's."""
    picked: dict[bool, list[str]] = {True: [], False: []}
    try:
        for glob in re.findall(r"(?:\{[^}]*\}|[^\s,])+", globs):
            bare = glob.removeprefix("!").removeprefix("./").strip("/")
            picked[glob[0] != "!"].append(translate(bare if "/" in bare else f"**/{bare}"))
        wanted, unwanted = (
            re.compile(f"(?:{'|'.join(picked[kind]) or other})(?:/.*)?", re.S)
            for kind, other in ((True, ".*"), (False, "(?!)"))
        )
    except (ValueError, re.error) as error:
        raise ToolError(f"That is no usable glob: {error}.") from None
    starts = (root if root.is_dir() else root.parent, cwd)

    def picks(file: Path) -> bool:
        names = [str(file.relative_to(start)) for start in starts if file.is_relative_to(start)]
        return any(map(wanted.fullmatch, names)) and not any(map(unwanted.fullmatch, names))

    return picks if globs else lambda _: True


async def _count(
    search: "Search", args: GrepArguments, root: Path, context: Context, seconds: float
) -> tuple[dict[Path, int], list[str]]:
    """The matches that may be shown, and notes on those that are not."""
    picks, notes = _picker(args.glob, root, context.workspace.cwd), []

    async def visible(seconds: float, ignored_too: bool) -> dict[Path, int]:
        found = await search.counts(seconds, ignored_too=ignored_too)
        return await asyncio.to_thread(
            lambda: {file: count for file, count in found.items() if not context.hidden(file)}
        )

    ignored_too = args.include_ignored or await asyncio.to_thread(all_ignored, root)
    found = await visible(seconds, ignored_too)
    if not context.asks_first(root) and (guarded := list(filter(context.asks_first, found))):
        found = {file: count for file, count in found.items() if not context.asks_first(file)}
        notes.append(f"An ask rule covers {_named(guarded, context)}. Give that as the path.")
    if counts := {file: count for file, count in found.items() if picks(file)}:
        return counts, notes
    if re.search(r"\n|(?<![\\^])\\n" if not args.literal else "\n", args.pattern):
        notes.append("A pattern matches within one line. Search for one, and ask for context.")
    elif found:
        notes.append(f"There are some outside the glob, in {_named(list(found), context)}.")
    elif not (ignored_too or notes or search.late or root.is_file()):
        unreadable = search.unreadable
        ignored = await visible(_SECOND_LOOK_SECONDS, ignored_too=True)
        if files := [file for file in ignored if picks(file) and not context.asks_first(file)]:
            notes.append(f"Git ignores {_named(files, context)}, with some. Set include_ignored.")
        elif search.late:
            notes.append("Files that git ignores were not searched.")
        search.late, search.unreadable = False, unreadable
    return {}, notes


def _named(files: Sequence[Path], context: Context) -> str:
    first = context.workspace.show(min(files, key=lambda file: (len(file.parts), file)))
    return first if len(files) == 1 else f"{first} and {plural(len(files) - 1, 'more file')}"


def _shares(files: Sequence[Path], counts: dict[Path, int], most: int) -> dict[Path, int]:
    """How many matches of each file to show, so that no one file crowds out the others."""
    each, sizes = most, sorted(counts.values())[:most]
    while each > _FEWEST_PER_FILE and sum(min(size, each) for size in sizes) > most:
        each -= 1
    shares: dict[Path, int] = {}
    for file in files:
        if not most:
            break
        shares[file] = min(counts[file], each, most)
        most -= shares[file]
    return shares


def _content(
    shares: dict[Path, int],
    counts: dict[Path, int],
    found: "dict[Path, list[Line]]",
    around: tuple[int, int],
    context: Context,
) -> list[tuple[str, bool]]:
    """Rows, each with whether it is a match."""
    context.masker.look(shares)
    rows: list[tuple[str, bool]] = []
    set_off = False
    for file, share in shares.items():
        name, lines = context.workspace.show(file), found.get(file, [])
        if not (matches := [line.number for line in lines if line.match_at is not None][:share]):
            continue
        lines = [line for line in lines if line.number <= matches[-1] + around[1]]
        own = list(_rows(lines, any(around), context))
        if (more := counts[file] - sum(counted for _, counted in own)) > 0 and len(counts) > 1:
            own.append((f"[{more} more in this file]", False))
        headed = len(own) > _MOST_UNHEADED or any(around) or more > 0
        rows += [("", False)] * bool(rows and (headed or set_off))
        rows += [(name, False), *own] if headed else [(f"{name}:{text}", True) for text, _ in own]
        set_off = headed
    return rows


def _rows(lines: "Sequence[Line]", spaced: bool, context: Context) -> Iterator[tuple[str, bool]]:
    for index, (number, text, at) in enumerate(lines):
        if spaced and index and number > lines[index - 1].number + 1:
            yield "--", False
        sign = "-" if at is None else ":"
        yield f"{number}{sign}{_excerpt(text, at or 0, context)}", at is not None


def _excerpt(line: str, at: int, context: Context) -> str:
    """The part of a long line that holds its match."""
    first, mask = max(0, at - _SECRET_CHARS), context.masker.mask
    masked = mask(line[first : at + _SECRET_CHARS])
    if len(masked) <= _WIDTH:
        return masked
    start = max(0, min(len(mask(line[first:at])) - _WIDTH // 3, len(masked) - _WIDTH))
    lead = f"[match at column {at + 1}] ..." if start else ""
    return f"{lead}{masked[start : start + _WIDTH]}{'...' * (start + _WIDTH < len(masked))}"
