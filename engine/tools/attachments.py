"""Reads what the user mentions with `@`."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from engine.decoding import as_shown
from engine.protocol.items import Attachment
from engine.tools.reading import encoding_note, list_folder, read_lines, read_media, version_of
from engine.tools.seen import END
from engine.tools.tool import Context, ToolError

TEXT_CHARS = 256_000


def load_attachment(
    wanted: Attachment, path: Path, context: Context, refuses: Callable[[str], str | None]
) -> Attachment:
    name = wanted.name or context.workspace.show(path)
    if path.is_dir():
        return replace(wanted, name=name, text=list_folder(path, context))
    seen = version_of(path, context)
    if media := read_media(path, refuses):
        return replace(wanted, name=name, media_type=media.media_type, data=media.data, seen=seen)
    first, last = max(wanted.first_line or 1, 1), wanted.last_line
    if last is not None and last < first:
        raise ToolError(f"The range {first}-{last} of {name} ends before it starts.")
    lines, size, end = [], 0, END
    for number, line in read_lines(path, first, TEXT_CHARS + 2):
        if last is not None and number > last:
            end = last
            break
        if (size := size + len(line)) > TEXT_CHARS:
            raise ToolError(
                f"{name} is over the limit of {TEXT_CHARS:,} characters. "
                f"Attach some of its lines, as in @{path.name}#1-200."
            )
        lines.append(line)
    if seen and (first, end) != (1, END):
        seen = replace(seen, lines=((first, end),))
    exact = "".join(lines)
    text = context.masker.mask(as_shown(exact)) + encoding_note(exact)
    return replace(wanted, name=name, text=text or "(empty file)", seen=seen)
