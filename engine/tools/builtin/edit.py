from collections.abc import Iterator, Sequence

from engine.decoding import NAME_THE_ENCODING, STRAY_BYTE, UNDECODABLE, as_shown, is_utf8
from engine.masking import find_mask
from engine.tools.changing import FileArguments, FileChanger, refuse_masks
from engine.tools.line_ends import with_ending, with_endings_of
from engine.tools.needs import Need, Reads
from engine.tools.reading import FILE_BYTES
from engine.tools.tool import Context, ToolError

_CRLF = "\ud800"  # stands for a line end of two characters; no decoded file holds it


class EditArguments(FileArguments, kw_only=True):
    old_string: str
    new_string: str
    replace_all: bool = False


class Edit(FileChanger[EditArguments]):
    name = "edit"
    description = (
        "Replace old_string with new_string in a file. old_string must match exactly, "
        "without line numbers, and only once unless replace_all is set."
    )
    brief = "Replace old_string with new_string in a file."
    arguments = EditArguments

    def needs(self, args: EditArguments, context: Context) -> Sequence[Need]:
        # Whether an edit matches tells what the file holds.
        return [*super().needs(args, context), Reads(context.workspace.locate(args.path))]

    def survives_changes(self, args: EditArguments) -> bool:
        return not args.replace_all

    def change(self, args: EditArguments, old: str | None) -> str:
        refuse_masks(args.new_string)
        wanted, new = with_ending(args.old_string, "\n"), with_ending(args.new_string, "\n")
        if old is None:
            raise ToolError(f"{args.path} does not exist. Use write to create it.")
        if not wanted:
            raise ToolError("old_string is empty. Give the text to replace, or use write.")
        if wanted == new:
            raise ToolError("old_string and new_string are the same.")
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
            raise ToolError(f"old_string is not in {args.path}. {_hint(wanted, old)}")
        if count > 1 and not args.replace_all:
            raise ToolError(
                f"old_string occurs {count} times in {args.path}. "
                "Add neighbouring lines to single one out, or set replace_all."
            )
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
        _refuse_to_ruin(exact.replace(_CRLF, "\n"), middle)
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


def _refuse_to_ruin(text: str, new: str) -> None:
    if UNDECODABLE in new:
        raise ToolError(
            "This file is not UTF-8, and the edit would ruin the characters shown as "
            f"{UNDECODABLE}. {NAME_THE_ENCODING}"
        )
    if not is_utf8(text):
        raise ToolError(
            f"This file is not UTF-8, and the new text would mix that in. {NAME_THE_ENCODING}"
        )


def _hint(wanted: str, text: str) -> str:
    if mask := find_mask(wanted):
        return f"{mask} only stands for a secret. Match the text around it."
    if wanted.strip() and " ".join(wanted.split()) in " ".join(text.split()):
        return "It is there with other whitespace. Read the file and copy its indentation."
    if not wanted.isascii() and STRAY_BYTE.search(text):
        return f"The file is not UTF-8. {NAME_THE_ENCODING}"
    return "Read the file again and copy the text exactly."
