"""Reads what the user mentions with `@`."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from engine.protocol.items import Attachment
from engine.tools.reading import list_folder, read_lines, read_media
from engine.tools.tool import Context, ToolError

TEXT_CHARS = 256_000


def load_attachment(
    wanted: Attachment, path: Path, context: Context, refuses: Callable[[str], str | None]
) -> Attachment:
    name = wanted.name or context.workspace.show(path)
    if path.is_dir():
        return replace(wanted, name=name, text=list_folder(path, context))
    if media := read_media(path, refuses):
        return replace(wanted, name=name, media_type=media.media_type, data=media.data)
    first, last = max(wanted.first_line or 1, 1), wanted.last_line
    if last is not None and last < first:
        raise ToolError(f"The range {first}-{last} of {name} ends before it starts.")
    lines, size = [], 0
    for number, line in read_lines(path, first, TEXT_CHARS + 1):
        if (size := size + len(line)) > TEXT_CHARS:
            raise ToolError(
                f"{name} is over the limit of {TEXT_CHARS:,} characters. "
                f"Attach some of its lines, as in @{path.name}#1-200."
            )
        lines.append(line)
        if number == last:
            break
    return replace(wanted, name=name, text=context.masker.mask("".join(lines)) or "(empty file)")
