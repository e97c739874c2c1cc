from engine.decoding import BOM, NAME_THE_ENCODING, STRAY_BYTE
from engine.tools.changing import FileArguments, FileChanger, refuse_masks
from engine.tools.line_ends import is_mixed, with_ending, with_endings_of
from engine.tools.tool import ToolError


class WriteArguments(FileArguments, kw_only=True):
    content: str


class Write(FileChanger[WriteArguments]):
    name = "write"
    description = (
        "Create a file, with any missing folders, or replace all of one that you have read. "
        "To change part of a file, use edit."
    )
    brief = "Create a file, or replace all of one."
    arguments = WriteArguments
    replaces_all = True

    def change(self, args: WriteArguments, old: str | None) -> str:
        refuse_masks(args.content)
        if not old:
            return args.content
        if STRAY_BYTE.search(old):
            raise ToolError(
                f"{args.path} is not UTF-8, and writing it would ruin its accents or change its "
                f"encoding. {NAME_THE_ENCODING}"
            )
        mark = BOM if old.startswith(BOM) else ""
        new = mark + args.content.removeprefix(mark)
        if is_mixed(old):
            return with_endings_of(old, new)
        return with_ending(new, "\r\n") if "\r\n" in old else new
