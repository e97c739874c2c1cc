import re
from collections.abc import Sequence

from engine.masking import find_mask
from engine.tools.changing import (
    FileArguments,
    FileChanger,
    refuse_masks,
    shared_start,
    with_ending,
)
from engine.tools.needs import Need, Reads
from engine.tools.tool import Context, ToolError

# `read` shows a byte that is not UTF-8 as this character.
_UNDECODABLE = "\N{REPLACEMENT CHARACTER}"
_LOOSELY = {"\n": r"(?:\r\n|(?<!\r)\n)", _UNDECODABLE: "[\ufffd\udc80-\udcff]"}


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
        # Plain text is found in linear time, however much the file repeats itself.
        loosely = "\r\n" in old or _UNDECODABLE in wanted
        pattern = re.compile("".join(map(_pattern, wanted)) if loosely else re.escape(wanted))
        changed, count = pattern.subn(lambda found: _replacement(found, wanted, new), old)
        if not count:
            raise ToolError(f"old_string is not in {args.path}. {_hint(wanted, old)}")
        if count > 1 and not args.replace_all:
            raise ToolError(
                f"old_string occurs {count} times in {args.path}. "
                "Add neighbouring lines to single one out, or set replace_all."
            )
        return changed


def _pattern(character: str) -> str:
    return _LOOSELY.get(character) or re.escape(character)


def _replacement(found: re.Match[str], wanted: str, new: str) -> str:
    """What both strings start and end with keeps its bytes. New lines end as the local one does."""
    units = re.findall(r"\r\n|.", found[0], re.S)  # one for each character of `wanted`
    start = shared_start(wanted, new)
    end = shared_start(wanted[start:][::-1], new[start:][::-1])
    head, middle = "".join(units[:start]), new[start : len(new) - end]
    if _UNDECODABLE in middle and re.search("[\udc80-\udcff]", found.string):
        raise ToolError(
            "This file is not UTF-8, and the edit would ruin the characters shown as "
            f"{_UNDECODABLE}. Make smaller edits that leave them out."
        )
    if "\n" in middle:
        middle = with_ending(middle, _ending_at(found.string, found.start() + len(head)))
    return head + middle + "".join(units[len(units) - end :])


def _ending_at(text: str, at: int) -> str:
    line_end = text.find("\n", at)
    if line_end < 0:
        line_end = text.rfind("\n")
    return "\r\n" if text.endswith("\r\n", 0, line_end + 1) else "\n"


def _hint(wanted: str, text: str) -> str:
    if mask := find_mask(wanted):
        return f"{mask} only stands for a secret. Match the text around it."
    if wanted.strip() and " ".join(wanted.split()) in " ".join(text.split()):
        return "It is there with other whitespace. Read the file and copy its indentation."
    return "Read the file again and copy the text exactly."
