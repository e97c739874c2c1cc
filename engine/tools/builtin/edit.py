import re
from collections.abc import Iterator, Sequence

from engine.masking import find_mask
from engine.tools.changing import FILE_BYTES, FileArguments, FileChanger, refuse_masks, with_ending
from engine.tools.needs import Need, Reads
from engine.tools.tool import Context, ToolError

# `read` shows a byte that is not UTF-8 as this character.
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_CRLF = "\ud800"  # stands for a line end of two characters; no decoded file holds it


class EditArguments(FileArguments):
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
        if _UNDECODABLE in wanted:
            shown = shown.translate(dict.fromkeys(range(0xDC80, 0xDD00), _UNDECODABLE))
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
    if _UNDECODABLE in middle and _RAW_BYTE.search(exact):
        raise ToolError(
            "This file is not UTF-8, and the edit would ruin the characters shown as "
            f"{_UNDECODABLE}. Make smaller edits that leave them out."
        )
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
        yield exact[kept : at + start] + fitted
        kept, at = at + len(wanted) - end, shown.find(wanted, at + len(wanted))
    yield exact[kept:]


def _hint(wanted: str, text: str) -> str:
    if mask := find_mask(wanted):
        return f"{mask} only stands for a secret. Match the text around it."
    if wanted.strip() and " ".join(wanted.split()) in " ".join(text.split()):
        return "It is there with other whitespace. Read the file and copy its indentation."
    return "Read the file again and copy the text exactly."
