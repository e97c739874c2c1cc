import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from engine.protocol.items import Image
from engine.tools.needs import Need, Reads
from engine.tools.reading import list_folder, read_lines, read_media, shorten
from engine.tools.tool import Arguments, Context, Output, PathName, Preview, Tool
from engine.tools.verdicts import RunOptions

_FOOTER_BYTES = 60


class ReadArguments(Arguments):
    path: PathName
    offset: Annotated[int, Meta(ge=0)] = 1
    limit: Annotated[int, Meta(ge=1)] = 2000


class Read(Tool[ReadArguments]):
    name = "read"
    description = (
        "Read a text file with line numbers, an image or a PDF, or list a folder. "
        "offset is the first line, counted from 1; limit is how many lines (default 2000)."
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
    media = read_media(path, options.refuses_media)
    if media is None:
        return Output(_numbered(path, args, context, options.settings.max_tool_output))
    content = f"{args.path} ({media.media_type}) is attached."
    if media.media_type.startswith("image/"):
        return Output(content, images=(Image(media.media_type, media.data),))
    return Output(content, attachments=(media,))


def _numbered(path: Path, args: ReadArguments, context: Context, room: int) -> str:
    rows: list[str] = []
    for number, line in read_lines(path, args.offset):
        row = f"{number}\t{shorten(line, context)}"
        room -= len(row.encode()) + 1
        if rows and (room < _FOOTER_BYTES or len(rows) == args.limit):
            rows.append(f"[More follows. Read on with offset={number}.]")
            break
        rows.append(row)
    return "\n".join(rows) or "(empty file)"
