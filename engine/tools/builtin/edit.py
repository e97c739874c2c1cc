import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from engine.decoding import NAME_THE_ENCODING, STRAY_BYTE, UNDECODABLE, as_shown
from engine.masking import find_mask
from engine.tools.changing import FileArguments, FileChanger, NotThere, refuse_masks, refuse_to_ruin
from engine.tools.line_ends import with_ending, with_endings_of
from engine.tools.needs import Need, Reads
from engine.tools.notebooks import Notebook, is_notebook
from engine.tools.reading import FILE_BYTES
from engine.tools.tool import Context, ToolError

_CRLF = "\ud800"  # stands for a line end of two characters; no decoded file holds it
_PLACES_NAMED = 10
_TELLING_CHARS = 15  # Shorter text is in many files by chance.


class EditArguments(FileArguments, kw_only=True):
    old_string: str
    new_string: str
    replace_all: bool = False


class Edit(FileChanger[EditArguments]):
    name = "edit"
    description = (
        "Replace old_string with new_string in a file. old_string must match exactly, "
        "without line numbers, and only once unless replace_all is set. In a notebook it "
        "matches a cell's source."
    )
    brief = "Change part of a file that you have read: old_string becomes new_string."
    brief_arguments = ("replace_all",)
    arguments = EditArguments

    def translate(self, raw: dict[str, Any]) -> dict[str, Any]:
        match raw:
            case {"edits": [dict(only)], **rest} if not rest.keys() & only.keys():
                return rest | only
        return raw

    def needs(self, args: EditArguments, context: Context) -> Sequence[Need]:
        # Whether an edit matches tells what the file holds.
        return [*super().needs(args, context), Reads(context.workspace.locate(args.path))]

    def survives_changes(self, args: EditArguments) -> bool:
        return not args.replace_all

    def change(self, args: EditArguments, old: str | None) -> str:
        refuse_masks(args.new_string)
        wanted, new = with_ending(args.old_string, "\n"), with_ending(args.new_string, "\n")
        if old is None:
            raise NotThere("write creates a file.")
        if not wanted:
            raise ToolError("old_string is empty. Give the text to replace, or use write.")
        if wanted == new:
            raise ToolError("old_string and new_string are the same.")
        return (_in_notebook if is_notebook(args.path) else _in_text)(args, old, wanted, new)


def _in_text(args: EditArguments, old: str, wanted: str, new: str) -> str:
    # Both have the same length, and plain text is found in linear time.
    exact = old if wanted.endswith("\r") and "\n" not in wanted else old.replace("\r\n", _CRLF)
    shown = exact.replace(_CRLF, "\n")
    if UNDECODABLE in wanted:
        shown = as_shown(shown)
    if wanted.endswith("\r") and wanted not in shown and _CRLF in exact:
        # The last of its lines stops halfway through a line end.
        wanted, new = (text.removesuffix("\r") + "\n" for text in (wanted, new))
    count = shown.count(wanted)
    if not count:
        raise _miss(args, wanted, with_ending(old, "\n"))
    if count > 1 and not args.replace_all:
        raise _ambiguous(args, count, "lines", _lines_of(wanted, shown))
    if len(old) + count * (len(new) - len(wanted)) > FILE_BYTES:
        raise ToolError(f"{args.path} would be over the limit of 20 MB. Change it with bash.")
    return "".join(_pieces(exact, shown, wanted, new)).replace(_CRLF, "\r\n")


def _pieces(exact: str, shown: str, wanted: str, new: str) -> Iterator[str]:
    """What both strings start and end with keeps its bytes. New lines end as the local one does."""
    from engine.line_diff import shared_start

    start = shared_start(wanted, new)
    end = shared_start(wanted[start:][::-1], new[start:][::-1])
    middle = new[start : len(new) - end]
    if not middle.isascii() and STRAY_BYTE.search(exact):
        refuse_to_ruin(exact.replace(_CRLF, "\n"), middle)
    if exact == shown and "\r\n" not in exact:
        yield exact.replace(wanted, new)
        return
    kept, line_end, last_end, fitted = 0, -1, shown.rfind("\n"), middle
    at = shown.find(wanted)
    while at >= 0:
        if line_end < (next_from := min(at + start, last_end)):
            line_end = shown.find("\n", next_from)
            is_crlf = exact.endswith((_CRLF, "\r\n"), 0, line_end + 1)
            fitted = middle.replace("\n", _CRLF) if is_crlf else middle
        replaced = exact[at + start : at + len(wanted) - end]
        yield exact[kept : at + start]
        if _CRLF in replaced and "\n" in replaced:
            yield with_endings_of(replaced.replace(_CRLF, "\r\n"), middle)
        else:
            yield fitted
        kept, at = at + len(wanted) - end, shown.find(wanted, at + len(wanted))
    yield exact[kept:]


def _miss(args: EditArguments, wanted: str, text: str) -> ToolError:
    said = f"old_string is not in {args.path}."
    if (mask := find_mask(wanted)) and mask not in text:
        return ToolError(f"{said} {mask} only stands for a secret. Match the text around it.")
    if not wanted.isascii() and STRAY_BYTE.search(text):
        return ToolError(f"{said} The file is not UTF-8. {NAME_THE_ENCODING}")
    if len(new := with_ending(args.new_string, "\n").strip()) > _TELLING_CHARS and new in text:
        said += " new_string is, so the edit may have been made already."
    elif wanted.strip() and " ".join(wanted.split()) in " ".join(text.split()):
        said += " It is there with other whitespace."
    return NotThere(said, wanted, text)


def _ambiguous(args: EditArguments, count: int, where: str, numbers: Iterable[int]) -> ToolError:
    places = ", ".join(map(str, dict.fromkeys(islice(numbers, _PLACES_NAMED))))
    return ToolError(
        f"old_string occurs {count} times in {args.path}, in {where} {places}"
        f"{' and more' * (count > _PLACES_NAMED)}. "
        "Add neighbouring lines to single one out, or set replace_all."
    )


def _lines_of(wanted: str, text: str) -> Iterator[int]:
    for found in re.finditer(re.escape(wanted), text):
        yield text.count("\n", 0, found.start()) + 1


def _in_notebook(args: EditArguments, old: str, wanted: str, new: str) -> str:
    """`read` shows the cells' sources, which the file holds as JSON strings."""
    try:
        notebook = Notebook(old)
    except ValueError:
        return _in_text(args, old, wanted, new)
    cells = {n: cell for n, cell in enumerate(notebook.cells, 1) if wanted in cell.source}
    count = sum(cell.source.count(wanted) for cell in cells.values())
    if count > 1 and not args.replace_all:
        raise _ambiguous(args, count, "cells", cells)
    for cell in cells.values():
        cell.rewrite(cell.source.replace(wanted, new))
    if cells:
        return notebook.text()
    if wanted not in with_ending(old, "\n"):
        raise _miss(args, wanted, "\n".join(cell.source for cell in notebook.cells))
    try:
        Notebook(changed := _in_text(args, old, wanted, new))
    except ValueError as error:
        raise ToolError(f"{args.path} would no longer be a notebook: {error}.") from None
    return changed
