import asyncio
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from engine import paths
from engine.repository import tracked_but_ignored
from engine.tools.needs import Need, Reads
from engine.tools.reading import shorten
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
from engine.tools.walk import rg_flags
from engine.tools.workspace import real

_SHOWN = 300
_WIDTH = 300
_BATCH = 500  # files on one command line
_GATHERED_BYTES = 4_000_000
_RG_FORMAT = ("-Hn", "--crlf", "--no-messages", "--max-columns=8000", "--max-columns-preview")


class GrepArguments(Arguments):
    pattern: PathName
    path: FolderName = "."


class Grep(Tool[GrepArguments]):
    name = "grep"
    description = (
        "Search a file or folder for a regular expression; start it with (?i) to ignore case. "
        "Gives path:line:text. Skips ignored and binary files."
    )
    arguments = GrepArguments
    concurrent = True

    def needs(self, args: GrepArguments, context: Context) -> Sequence[Need]:
        return [Reads(context.workspace.locate(args.path))]

    def preview(self, args: GrepArguments, context: Context) -> Preview:
        return Preview(f"Search {args.path} for {args.pattern}")

    async def run(self, args: GrepArguments, context: Context, options: RunOptions) -> Output:
        root = real(context.workspace.locate(args.path))
        if not (root.is_dir() or root.is_file()):
            raise ToolError(f"There is no regular file or folder at {args.path}.")
        if rg := shutil.which("rg", path=context.workspace.environ.get("PATH")):
            program = [rg, *rg_flags(root), *_RG_FORMAT, "--"]
        else:
            program = [*paths.PYTHON, "-m", "engine.tools.search"]
        found = bytearray()

        def gather(data: bytes) -> None:
            found.extend(data[: _GATHERED_BYTES - len(found)])

        seconds = options.settings.bash_timeout
        ended = await context.processes.run([*program, args.pattern, str(root)], gather, seconds)
        skipped = await asyncio.to_thread(tracked_but_ignored, root) if rg else []
        while skipped and ended.status is not None and (b"\0" in found or not found):
            named, skipped = [str(root / name) for name in skipped[:_BATCH]], skipped[_BATCH:]
            ended = await context.processes.run([*program, args.pattern, *named], gather, seconds)
        if ended.status and found and b"\0" not in found:
            raise ToolError(found.decode(errors="replace").strip())
        rows = await asyncio.to_thread(_rows, bytes(found), context)
        if ended.status is None:
            rows.append(f"[The search was stopped after {seconds} s. Narrow it.]")
        return Output("\n".join(rows) or "No matches.")


def _rows(found: bytes, context: Context) -> list[str]:
    matches: dict[bytes, list[bytes]] = {}
    for line in found.split(b"\n")[:-1]:
        name, separator, match = line.partition(b"\0")
        # The rest of a name that holds a line break could not be checked against the rules.
        if separator and name.startswith(b"/"):
            matches.setdefault(name, []).append(match)
    more = "[More lines match. Narrow the pattern or the path.]"
    rows: list[str] = []
    for name in sorted(matches):
        path = Path(os.fsdecode(name))
        for match in [] if context.hidden(path) else dict.fromkeys(matches[name]):
            if len(rows) == _SHOWN:
                return [*rows, more]
            text = shorten(match.decode(errors="replace"), context, _WIDTH)
            rows.append(f"{context.workspace.show(path)}:{text}")
    return [*rows, more] if len(found) == _GATHERED_BYTES else rows
