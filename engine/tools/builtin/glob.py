import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

from engine.tools.globs import translate
from engine.tools.needs import Need, Reads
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
from engine.tools.walk import project_files
from engine.tools.workspace import real

_SHOWN = 500


class GlobArguments(Arguments):
    pattern: PathName
    path: FolderName = "."


class Glob(Tool[GlobArguments]):
    name = "glob"
    description = (
        "Find files under path by a pattern such as src/**/*.{ts,tsx}. "
        "A pattern without a slash matches names at any depth. Skips ignored files."
    )
    arguments = GlobArguments
    concurrent = True

    def needs(self, args: GlobArguments, context: Context) -> Sequence[Need]:
        return [Reads(_split(args, context)[0])]

    def preview(self, args: GlobArguments, context: Context) -> Preview:
        return Preview(f"Find {args.pattern} in {args.path}")

    async def run(self, args: GlobArguments, context: Context, options: RunOptions) -> Output:
        return Output(await asyncio.to_thread(_find, args, context))


def _split(args: GlobArguments, context: Context) -> tuple[Path, str]:
    """The folder to walk, and the pattern below it."""
    folder = context.workspace.locate(args.path)
    if "/" not in args.pattern:
        return folder, f"**/{args.pattern}"
    fixed = re.match(r"(?:[^*?\[{]*/)?", args.pattern)
    assert fixed
    start = context.workspace.locate(fixed[0]) if fixed[0].startswith("~/") else folder / fixed[0]
    return start, args.pattern[fixed.end() :] or "**"


def _find(args: GlobArguments, context: Context) -> str:
    if not context.workspace.locate(args.path).is_dir():
        raise ToolError(f"{args.path} is not a folder.")
    folder, pattern = _split(args, context)
    try:
        root, wanted = real(folder), re.compile(translate(pattern), re.S)
    except (ValueError, re.error) as error:
        raise ToolError(f"That is no usable pattern: {error}.") from None
    shown: list[str] = []
    names = sorted(filter(wanted.fullmatch, project_files(root)))
    for path in (root / name for name in names):
        if context.hidden(path):
            continue
        if len(shown) == _SHOWN:
            shown.append("[More files match. Narrow the pattern.]")
            break
        shown.append(context.workspace.show(path))
    return "\n".join(shown) or "No files match."
