import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import structs

from engine.decoding import codec_for
from engine.protocol.items import FileSeen, ToolSpec
from engine.protocol.settings import Settings
from engine.text import plural
from engine.tools.changing import ONE_AT_A_TIME, require_seen, unified_diff, version
from engine.tools.needs import Confirm, Need, Reads, Writes
from engine.tools.patch.language import GRAMMAR, parse
from engine.tools.seen import digest, name_of
from engine.tools.tool import (
    DEFAULT_SETTINGS,
    Arguments,
    Context,
    FolderName,
    Output,
    Preview,
    Tool,
    ToolError,
)
from engine.tools.verdicts import RunOptions
from engine.tools.workspace import real

if TYPE_CHECKING:
    from engine.tools.patch.plan import File, Plan


class PatchArguments(Arguments):
    input: str
    working_directory: FolderName = "."


class ApplyPatch(Tool[PatchArguments]):
    name = "apply_patch"
    description = (
        "Add, change, move and delete files with one patch, which applies whole or not at all:\n"
        "*** Begin Patch\n*** Add File: new.py\n+line\n*** Update File: old.py\n"
        "*** Move to: only/if/moving.py\n@@ optionally, a line above the hunk\n context\n-removed\n"
        "+added\n*** Delete File: gone.py\n*** End Patch\n"
        "Give about three lines of context, and a file's hunks in order."
    )
    arguments = PatchArguments
    aliases: ClassVar = dict.fromkeys(("patch", "patchText", "diff", "command"), "input")
    unlisted = ("working_directory",)

    def spec(self, compact: bool, settings: Settings = DEFAULT_SETTINGS) -> ToolSpec:
        return structs.replace(super().spec(compact, settings), grammar=GRAMMAR)

    def needs(self, args: PatchArguments, context: Context) -> Sequence[Need]:
        needs: list[Need] = []
        for each in parse(args.input):
            needs.append(Writes(path := _folder(args, context) / each.path))
            if each.kind == "Update":  # Whether a hunk matches tells what the file holds.
                needs.append(Reads(path))
            if each.moved_to:
                needs.append(Writes(_folder(args, context) / each.moved_to))
            removed = each.moved_to or each.kind == "Delete"
            # Rules judge where a link leads, but this removes the link itself.
            if removed and path.is_symlink() and not context.workspace.holds(path.parent):
                needs.append(Confirm(f"{path} is a link outside the workspace."))
        return needs

    def targets(self, args: PatchArguments, context: Context) -> list[Path]:
        from engine.tools.patch.plan import entry

        return [entry(need.path) for need in self.needs(args, context) if isinstance(need, Writes)]

    def equivalents(
        self, args: PatchArguments, context: Context
    ) -> list[tuple[str, dict[str, Any]]]:
        calls: list[tuple[str, dict[str, Any]]] = []
        for each in parse(args.input):
            path, goal = (
                context.workspace.show(_folder(args, context) / name)
                for name in (each.path, each.moved_to or each.path)
            )
            if each.kind == "Update":
                texts = {"old_string": each.text("-"), "new_string": each.text("+")}
                calls += [("edit", {"path": name, **texts}) for name in dict.fromkeys((path, goal))]
            else:
                calls.append(("write", {"path": path, "content": each.text("+")}))
        return calls

    def preview(self, args: PatchArguments, context: Context) -> Preview:
        plan = _plan(args, context)
        for path, file in plan.files.items():
            if file.new is not None and file.source != path and not file.is_link:
                require_seen(path, file.old, context)
        names = ", ".join(context.workspace.show(path) for path, _ in _changed(plan))
        return Preview(f"Patch {names}", diff=_diff(plan, context), basis=_basis(plan))

    async def run(self, args: PatchArguments, context: Context, options: RunOptions) -> Output:
        return await asyncio.to_thread(_apply, args, context, options.basis)


def _folder(args: PatchArguments, context: Context) -> Path:
    return context.workspace.locate(args.working_directory)


def _plan(args: PatchArguments, context: Context) -> "Plan":
    from engine.tools.misses import no_such_path
    from engine.tools.patch.plan import Plan

    if not _folder(args, context).is_dir():
        raise no_such_path(args.working_directory, context)
    return Plan(parse(args.input), _folder(args, context), context)


def _apply(args: PatchArguments, context: Context, basis: str | None) -> Output:
    with ONE_AT_A_TIME:
        plan = _plan(args, context)
        if basis not in (None, _basis(plan)):
            raise ToolError("A file changed after this patch was reviewed. Read it again.")
        plan.carry_out()
    rows, seen = [], []
    for path, file in _changed(plan):
        letter = "D" if file.new is None else "A" if file.old is None else "M"
        rows.append(f"{letter} {context.workspace.show(path)}")
        if file.new is not None:
            edit_of = version(plan.files[file.source].old) if file.source else None
            name = name_of(real(path), context.workspace)
            seen.append(FileSeen(name, digest(file.new), edit_of=edit_of))
    if not rows:
        return Output("The patch matched, but changes nothing.")
    content = "\n".join(["Success. Updated the following files:", *rows])
    first = seen[0] if seen else None
    return Output(content, diff=_diff(plan, context), seen=first, also_seen=tuple(seen[1:]))


def _changed(plan: "Plan") -> Iterator[tuple[Path, "File"]]:
    return ((path, file) for path, file in plan.files.items() if file.new != file.old)


def _basis(plan: "Plan") -> str:
    return digest(" ".join(version(file.old) for file in plan.files.values()).encode())


def _diff(plan: "Plan", context: Context) -> str:
    def text(data: bytes | None) -> str | None:
        if data is None:
            return None
        decoded = data.decode(codec_for(data), "replace")
        return f"(binary, {plural(len(data), 'byte')})\n" if "\0" in decoded else decoded

    return "".join(
        unified_diff(context.workspace.show(path), text(file.old), text(file.new))
        for path, file in _changed(plan)
    )
