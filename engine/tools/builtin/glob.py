import asyncio
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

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
from engine.tools.walk import all_ignored, project_files
from engine.tools.workspace import real

_SHOWN = 500
_SECOND_LOOK_FILES = 100_000


class GlobArguments(Arguments):
    pattern: PathName
    path: FolderName = "."
    include_ignored: bool = False
    limit: Annotated[int, Meta(ge=1)] = _SHOWN


class Glob(Tool[GlobArguments]):
    name = "glob"
    description = (
        "Find files under path by a pattern such as src/**/*.{ts,tsx}, the last changed first, "
        f"{_SHOWN} at most. A pattern without a slash matches names at any depth. "
        "Skips files that git ignores."
    )
    arguments = GlobArguments
    unlisted = ("limit",)
    concurrent = True

    def needs(self, args: GlobArguments, context: Context) -> Sequence[Need]:
        return [Reads(_split(args, context)[0])]

    def preview(self, args: GlobArguments, context: Context) -> Preview:
        return Preview(f"Find {args.pattern} in {args.path}")

    async def run(self, args: GlobArguments, context: Context, options: RunOptions) -> Output:
        room = options.settings.max_tool_output
        return Output(await asyncio.to_thread(_find, args, context, room))


def _split(args: GlobArguments, context: Context) -> tuple[Path, str]:
    """The folder to walk, and the pattern below it."""
    folder = context.workspace.locate(args.path)
    pattern = re.sub(r"\\([\[\]()])", r"\1", args.pattern)  # Brackets match themselves anyway.
    if "/" not in pattern:
        return folder, f"**/{pattern}"
    if pattern.startswith(("~/", "/")):
        start, pattern = pattern.split("/", 1)
        folder = context.workspace.locate(f"{start}/")
    *steps, last = pattern.split("/")
    while steps and (not re.search(r"[*?\[{]", steps[0]) or os.path.isdir(folder / steps[0])):
        folder /= steps.pop(0)
    return folder, "/".join([*steps, last or "**"])


def _find(args: GlobArguments, context: Context, room: int) -> str:
    folder, pattern = _split(args, context)
    if not (start := context.workspace.locate(args.path)).exists():
        raise _gone(start, context)
    if not start.is_dir():
        raise ToolError(f"{args.path} is not a folder.")
    try:
        root, wanted = real(folder), re.compile(translate(pattern), re.S)
    except (ValueError, re.error) as error:
        raise ToolError(f"That is no usable pattern: {error}.") from None
    if not root.exists():
        return f"No files match. {_gone(folder, context)}"
    names = project_files(root, ignored_too=args.include_ignored or all_ignored(root))
    files = [root / name for name in names if wanted.fullmatch(name)]
    if not (files := [file for file in files if not context.hidden(file)]):
        return f"No files match.{_why_none(wanted, root, context)}"
    files.sort(key=lambda file: (-_changed_at(file), str(file)))
    rows = leading_rows(list(map(context.workspace.show, files[: min(args.limit, _SHOWN)])), room)
    if len(rows) < len(files):
        rows.append(f"[The newest {len(rows)} of {len(files)} files. Narrow the pattern.]")
    return "\n".join(rows)


def _gone(folder: Path, context: Context) -> ToolError:
    from engine.tools.misses import no_such_path

    return no_such_path(context.workspace.show(folder), context)


def _changed_at(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0


def _why_none(wanted: re.Pattern[str], root: Path, context: Context) -> str:
    any_case, hint = re.compile(wanted.pattern, re.S | re.I), ""
    for name in islice(project_files(root, ignored_too=True), _SECOND_LOOK_FILES):
        if any_case.fullmatch(name) and not context.hidden(root / name):
            shown = context.workspace.show(root / name)
            if wanted.fullmatch(name):
                return f" Some that git ignores do, such as {shown}. Set include_ignored."
            hint = hint or f" In another letter case, {shown} does."
    return hint
