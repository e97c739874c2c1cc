"""Going back to an earlier message, or across to another branch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from engine.errors import TillerError
from engine.protocol.commands import Rewind, UndoRewind
from engine.protocol.queries import RestorePreviewQuery, TreeQuery
from engine.protocol.views import FileChange, Point
from tui.commands import wording
from tui.commands.frontend import Frontend
from tui.commands.menus import Choice, Menu, Preview
from tui.plaintext import one_line

_LISTED_FILES = 6
_LISTED_PROMPTS = 200
_ALL = Choice("all", "List all earlier messages…")


async def rewind(ui: Frontend, arg: str) -> None:
    if arg.lower() == "undo":
        return ui.session.send(UndoRewind())
    if arg:
        raise TillerError("Use /rewind to pick a message, or /rewind undo to take one back.")
    await _pick_earlier(ui, _LISTED_PROMPTS)


async def _pick_earlier(ui: Frontend, last: int | None) -> None:
    points = [point for point in await _points(ui, last) if point.current]
    if not points:
        return ui.say("There is no earlier message to go back to.")

    async def preview(entry_id: str) -> Preview:
        if entry_id == _ALL.value:
            return Preview(f"Only the last {last} are listed.")
        changes = await _changes(ui, entry_id, after=False)
        if diff := "".join(change.diff for change in changes):
            return Preview(diff, "diff")
        return Preview(_list_files(changes) or "No file would change.")

    rows = [Choice(each.entry_id, one_line(each.text), wording.age(each.ts_ms)) for each in points]
    cut_short = len(points) == last
    menu = Menu(
        "Rewind to before which message?",
        [_ALL, *rows] if cut_short else rows,
        intro="Nothing is lost: /rewind undo takes it back, and /tree keeps every branch.",
        searchable=True,
        start=points[-1].entry_id,
        preview=preview,
        free_text=lambda typed: _ALL if cut_short and typed else None,
    )
    if (picked := await ui.pick(menu)) == _ALL.value:
        await _pick_earlier(ui, None)
    elif picked:
        await _restore(ui, picked, after=False)


async def tree(ui: Frontend, _: str) -> None:
    points = {point.entry_id: point for point in await _points(ui)}
    if not points:
        return ui.say("This session has no messages yet.")
    tip = next((id for id in reversed(points) if points[id].current), None)

    async def preview(entry_id: str) -> Preview:
        return Preview(points[entry_id].reply or "No reply.", "markdown")

    rows = [
        Choice(
            point.entry_id,
            f"{lines}{'●' if point.current else '○'} {one_line(point.text)}",
            wording.age(point.ts_ms),
            current=point.entry_id == tip,
        )
        for lines, point in outline(list(points.values()))
    ]
    intro = "● is on this branch, ○ on another."
    menu = Menu("Continue from after which message?", rows, intro, searchable=True, preview=preview)
    if picked := await ui.pick(menu):
        await _restore(ui, picked, after=True)


def outline(points: Sequence[Point]) -> Iterator[tuple[str, Point]]:
    """Points depth first, each with the lines that lead to it. Only a fork indents."""
    children: dict[str | None, list[Point]] = defaultdict(list)
    for point in points:
        children[point.parent_id].append(point)

    def below(parent: str | None, indent: str) -> list[tuple[str, str, Point]]:
        if len(branches := children[parent]) == 1:
            return [(indent, indent, branches[0])]
        return [
            (f"{indent}└ ", f"{indent}  ", point)
            if point is branches[-1]
            else (f"{indent}├ ", f"{indent}│ ", point)
            for point in reversed(branches)
        ]

    stack = below(None, "")
    while stack:
        lines, indent, point = stack.pop()
        yield lines, point
        stack += below(point.entry_id, indent)


async def _restore(ui: Frontend, entry_id: str, *, after: bool) -> None:
    changes = await _changes(ui, entry_id, after=after)
    summary = "the model keeps a summary of what is left behind"
    if changes:
        ways = [
            Choice("conversation files", "Conversation and files"),
            Choice("conversation", "Conversation only", "files stay as they are"),
            Choice("files", "Files only", "the conversation stays as it is"),
            Choice("conversation files summary", "Both, with a summary", summary),
        ]
    else:
        ways = [
            Choice("conversation", "Conversation"),
            Choice("conversation summary", "Conversation, with a summary", summary),
        ]
    intro = _list_files(changes) or "No file would change."
    if not (parts := (await ui.pick(Menu("Restore what?", ways, intro)) or "").split()):
        return
    own_edits: str | None = "keep"
    if "files" in parts and (edited := [each for each in changes if each.edited_by_user]):
        options = [Choice("keep", "Keep my edits"), Choice("overwrite", "Overwrite them")]
        title = f"You edited {wording.plural(len(edited), 'file')} yourself"
        own_edits = await ui.pick(Menu(title, options, _list_files(edited)))
    if own_edits:
        ui.session.send(
            Rewind(
                entry_id,
                after=after,
                conversation="conversation" in parts,
                files="files" in parts,
                summarise="summary" in parts,
                overwrite=own_edits == "overwrite",
            )
        )


async def _points(ui: Frontend, last: int | None = None) -> list[Point]:
    return await ui.session.query(TreeQuery(last), list[Point])


async def _changes(ui: Frontend, entry_id: str, *, after: bool) -> list[FileChange]:
    return await ui.session.query(RestorePreviewQuery(entry_id, after), list[FileChange])


def _list_files(changes: Sequence[FileChange]) -> str:
    lines = [
        f"{change.action:<8}{change.path}{' (edited by you)' if change.edited_by_user else ''}"
        for change in changes[:_LISTED_FILES]
    ]
    if len(changes) > _LISTED_FILES:
        lines.append(f"and {len(changes) - _LISTED_FILES:,} more")
    return "\n".join(lines)
