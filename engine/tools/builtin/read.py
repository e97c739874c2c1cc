import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from engine.decoding import EncodingName
from engine.media import MOST_MEGABYTES
from engine.protocol.items import FileSeen, Image
from engine.protocol.settings import Settings
from engine.text import plural
from engine.tools.needs import Need, Reads
from engine.tools.notebooks import Notebook, is_notebook
from engine.tools.output import bounded, leading_rows
from engine.tools.reading import (
    LINE_CHARS,
    LINE_CUT,
    count_lines,
    encoding_note,
    list_folder,
    read_lines,
    read_media,
    read_whole,
    shorten,
    version_of,
)
from engine.tools.seen import END, WHOLE, Lines, as_ranges, digest, name_of
from engine.tools.tool import Arguments, Context, Output, PathName, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions

_FOOTER_BYTES = 80
_LINES = 2000
_OUTPUT_BYTES = 3000  # of each output of a notebook's cell
_PICTURES = 4
_LONE_LINE_CHARS = 60_000  # of a line that is asked for by itself


class ReadArguments(Arguments):
    path: PathName
    offset: Annotated[int, Meta(ge=0)] = 1
    limit: Annotated[int, Meta(ge=1)] = _LINES
    encoding: EncodingName = ""
    raw: bool = False


class Read(Tool[ReadArguments]):
    name = "read"
    description = (
        "Read a text file with line numbers, an image or a PDF, or list a folder. "
        "offset is the first line, counted from 1, and limit is how many. "
        "A notebook is read by cell, unless raw. "
        "encoding is only for text that proves not to be UTF-8."
    )
    brief = "Read a file."
    arguments = ReadArguments
    concurrent = True

    def describe(self, settings: Settings) -> str:
        most = f"{_LINES} lines or {settings.max_tool_output} bytes"
        cut = f"A line is cut at {LINE_CHARS} characters, unless limit is 1."
        return f"{self.description} It stops at {most}, and says how to read on. {cut}"

    def translate(self, raw: dict[str, Any]) -> dict[str, Any]:
        """Other agents give the first and the last line."""
        if raw.keys() & {"offset", "limit"}:
            return raw
        rest = dict(raw)
        match rest.pop("view_range", None) or [rest.pop("start_line", 1), rest.pop("end_line", -1)]:
            case [int(first), -1] if rest != raw:
                return rest | {"offset": first}
            case [int(first), int(last)] if first <= last:
                return rest | {"offset": first, "limit": last - max(first, 1) + 1}
        return raw

    def needs(self, args: ReadArguments, context: Context) -> Sequence[Need]:
        return [Reads(context.workspace.locate(args.path))]

    def preview(self, args: ReadArguments, context: Context) -> Preview:
        return Preview(f"Read {args.path}")

    async def run(self, args: ReadArguments, context: Context, options: RunOptions) -> Output:
        path = context.workspace.locate(args.path)
        if (
            options.unsaved
            and not path.is_dir()
            and (text := await options.unsaved(path)) is not None
        ):
            return await asyncio.to_thread(_read_unsaved, path, text, args, context, options)
        return await asyncio.to_thread(_read, args, context, options)


def _read_unsaved(
    path: Path, text: str, args: ReadArguments, context: Context, options: RunOptions
) -> Output:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        (copy := Path(folder, path.name)).write_bytes(data := text.encode(errors="replace"))
        context.masker.look([copy])
        content, lines = _rows(copy, replace(args, encoding=""), context, options)
    seen = FileSeen(
        name_of(path, context.workspace), digest(data), None if lines == WHOLE else lines
    )
    return Output(f"{content}\n[As it is in the user's editor, not yet saved.]", seen=seen)


def _read(args: ReadArguments, context: Context, options: RunOptions) -> Output:
    path = context.workspace.locate(args.path)
    if path.is_dir():
        return Output(list_folder(path, context))
    try:
        seen = version_of(path, context)
    except (FileNotFoundError, NotADirectoryError):
        from engine.tools.misses import no_such_path

        raise no_such_path(args.path, context) from None
    if is_notebook(args.path) and not args.raw and (notebook := _notebook(path)):
        # Its JSON, which `write` would replace, has not been seen.
        seen = seen and replace(seen, lines=())
        return replace(_by_cell(notebook, args, context, options), seen=seen)
    media = read_media(path, options.refuses_media, args.encoding)
    if media is None:
        content, lines = _rows(path, args, context, options)
        return Output(content, seen=seen and replace(seen, lines=None if lines == WHOLE else lines))
    content = f"{args.path} ({media.media_type}) is attached."
    if media.media_type.startswith("image/"):
        return Output(content, images=(Image(media.media_type, media.data),), seen=seen)
    return Output(content, attachments=(media,), seen=seen)


def _footer(unit: str, first: int, last: int, total: int | None) -> str:
    onwards = "" if last == total else f" Read on with offset={last + 1}."
    return f"[{unit} {first}-{last} of {total or 'a file of over 500 MB'}.{onwards}]"


def _notebook(path: Path) -> Notebook | None:
    """None for one that is broken or too large, which is shown as the text that it is."""
    try:
        return Notebook((read_whole(path) or b"").decode())
    except ValueError:
        return None


def _by_cell(
    notebook: Notebook, args: ReadArguments, context: Context, options: RunOptions
) -> Output:
    first, total, mask = max(args.offset, 1), len(notebook.cells), context.masker.mask
    if not total:
        return Output("(a notebook without cells)")
    if first > total:
        raise ToolError(f"{args.path} has only {plural(total, 'cell')}.")
    cells, rows = notebook.cells[first - 1 :][: args.limit], []
    for number, cell in enumerate(cells, first):
        outputs = (f"[Output]\n{bounded(mask(text), _OUTPUT_BYTES)}" for text in cell.outputs)
        rows.append("\n".join([f"[Cell {number}, {cell.kind}]", mask(cell.source), *outputs]))
    rows = leading_rows(rows, options.settings.max_tool_output)
    pictures = [
        Image(kind, data)
        for cell in cells[: len(rows)]
        for kind, data in cell.pictures
        if not options.refuses_media(kind) and len(data) * 0.75 <= MOST_MEGABYTES * 1e6
    ]
    rows.append(_footer("Cells", first, first + len(rows) - 1, total))
    if len(pictures) > _PICTURES:
        rows.append(f"[The first {_PICTURES} of their {len(pictures)} pictures are attached.]")
    return Output("\n".join(rows), images=tuple(pictures[:_PICTURES]))


def _rows(
    path: Path, args: ReadArguments, context: Context, options: RunOptions
) -> tuple[str, Lines]:
    """The rows, and the lines that they show whole."""
    rows: list[str] = []
    whole: list[int] = []
    most = options.settings.max_tool_output
    width = _LONE_LINE_CHARS if args.limit == 1 else LINE_CHARS
    room, note, number, first = most, "", 0, max(args.offset, 1)
    rest: Lines = ()
    for number, line in read_lines(path, args.offset, encoding=args.encoding):
        row = ("" if options.plain else f"{number}\t") + shorten(line, context, width)
        needed_note = note or encoding_note(line)
        room -= len(row.encode()) + 1
        if rows and (room < _FOOTER_BYTES + len(needed_note.encode()) or len(rows) == args.limit):
            rows.append(_footer("Lines", first, number - 1, count_lines(path, args.encoding)))
            break
        rows.append(row)
        note = needed_note
        if not row.endswith(LINE_CUT):
            whole.append(number)
    else:
        rest = ((number + 1, END),)
        if first > 1:
            rows.append(_footer("Lines", first, number, number))
    content = "\n".join(rows) + note or "(empty file)"
    if len(content.encode()) > most:  # Its one row is about to lose its middle.
        return content, rest
    return content, WHOLE if rest and len(whole) == number else as_ranges(whole) + rest
