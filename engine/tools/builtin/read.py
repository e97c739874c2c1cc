import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from engine.decoding import EncodingName
from engine.protocol.items import Image
from engine.tools.needs import Need, Reads
from engine.tools.reading import (
    LINE_CHARS,
    LINE_CUT,
    encoding_note,
    list_folder,
    read_lines,
    read_media,
    shorten,
    version_of,
)
from engine.tools.seen import END, WHOLE, Lines, as_ranges
from engine.tools.tool import Arguments, Context, Output, PathName, Preview, Tool
from engine.tools.verdicts import RunOptions

_FOOTER_BYTES = 60
_LONE_LINE_CHARS = 60_000  # of a line that is asked for by itself


class ReadArguments(Arguments):
    path: PathName
    offset: Annotated[int, Meta(ge=0)] = 1
    limit: Annotated[int, Meta(ge=1)] = 2000
    encoding: EncodingName = ""


class Read(Tool[ReadArguments]):
    name = "read"
    description = (
        "Read a text file with line numbers, an image or a PDF, or list a folder. "
        "offset is the first line, counted from 1; limit is how many lines (default 2000). "
        "encoding is only for text that proves not to be UTF-8."
    )
    brief = "Read a file."
    arguments = ReadArguments
    concurrent = True

    def needs(self, args: ReadArguments, context: Context) -> Sequence[Need]:
        return [Reads(context.workspace.locate(args.path))]

    def preview(self, args: ReadArguments, context: Context) -> Preview:
        return Preview(f"Read {args.path}")

    async def run(self, args: ReadArguments, context: Context, options: RunOptions) -> Output:
        return await asyncio.to_thread(_read, args, context, options)


def _read(args: ReadArguments, context: Context, options: RunOptions) -> Output:
    path = context.workspace.locate(args.path)
    if path.is_dir():
        return Output(list_folder(path, context))
    seen = version_of(path, context)
    media = read_media(path, options.refuses_media, args.encoding)
    if media is None:
        content, lines = _numbered(path, args, context, options.settings.max_tool_output)
        return Output(content, seen=seen and replace(seen, lines=None if lines == WHOLE else lines))
    content = f"{args.path} ({media.media_type}) is attached."
    if media.media_type.startswith("image/"):
        return Output(content, images=(Image(media.media_type, media.data),), seen=seen)
    return Output(content, attachments=(media,), seen=seen)


def _numbered(path: Path, args: ReadArguments, context: Context, most: int) -> tuple[str, Lines]:
    """The rows, and the lines that they show whole."""
    rows: list[str] = []
    whole: list[int] = []
    width = _LONE_LINE_CHARS if args.limit == 1 else LINE_CHARS
    room, note, number = most, "", 0
    rest: Lines = ()
    for number, line in read_lines(path, args.offset, encoding=args.encoding):
        row, needed_note = f"{number}\t{shorten(line, context, width)}", note or encoding_note(line)
        room -= len(row.encode()) + 1
        if rows and (room < _FOOTER_BYTES + len(needed_note.encode()) or len(rows) == args.limit):
            rows.append(f"[More follows. Read on with offset={number}.]")
            break
        rows.append(row)
        note = needed_note
        if not row.endswith(LINE_CUT):
            whole.append(number)
    else:
        rest = ((number + 1, END),)
    content = "\n".join(rows) + note or "(empty file)"
    if len(content.encode()) > most:  # Its one row is about to lose its middle.
        return content, rest
    return content, WHOLE if rest and len(whole) == number else as_ranges(whole) + rest
