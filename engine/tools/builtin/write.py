from engine.tools.changing import BOM, FileArguments, FileChanger, refuse_masks, with_ending


class WriteArguments(FileArguments):
    content: str


class Write(FileChanger[WriteArguments]):
    name = "write"
    description = (
        "Create a file, with any missing folders, or replace all of one. "
        "To change part of a file, use edit."
    )
    brief = "Create or replace a file."
    arguments = WriteArguments

    def change(self, args: WriteArguments, old: str | None) -> str:
        refuse_masks(args.content)
        new = args.content
        if old and 2 * old.count("\r\n") > old.count("\n"):
            new = with_ending(new, "\r\n")
        if old and old.startswith(BOM):
            new = BOM + new.removeprefix(BOM)
        return new
