"""Going back to an earlier message, or across to another branch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from engine.errors import TillerError
from engine.protocol.commands import Rewind, UndoRewind
from engine.protocol.queries import RestorePlanQuery, TreeQuery
from engine.protocol.views import FileChange, Point, RestorePlan
from tui.commands import wording
from tui.commands.frontend import Frontend
from tui.commands.menus import Choice, Menu, Preview
from tui.plaintext import one_line

_LISTED_FILES = 2000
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
        plan = await _plan(ui, entry_id, after=False)
        if diff := "".join(change.diff for change in plan.changes):
            return Preview(diff, "diff")
        return Preview(_list_plan(plan) or _count(plan))

    rows = [Choice(each.entry_id, one_line(each.text), wording.age(each.ts_ms)) for each in points]
    cut_short = len(points) == last
    menu = Menu(
        "Rewind to before which message?",
        [_ALL, *rows] if cut_short else rows,
        intro="/rewind undo takes it back, and /tree keeps every branch.",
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
    plan = await _plan(ui, entry_id, after=after)
    summary = "the model keeps a summary of what is left behind"
    if plan.changes:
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
    intro = " ".join(filter(None, [_count(plan), *plan.caveats, plan.scope]))
    menu = Menu("Restore what?", ways, intro, details=_list_plan(plan))
    if not (parts := (await ui.pick(menu) or "").split()):
        return
    own_edits: str | None = "keep"
    if "files" in parts and (edited := [each for each in plan.changes if each.edited_by_user]):
        options = [
            Choice("keep", "Leave them as they are"),
            Choice("overwrite", "Rewind them too", "/rewind undo brings them back"),
        ]
        title = f"{wording.plural(len(edited), 'file')} may hold work that is not this session's"
        own_edits = await ui.pick(Menu(title, options, details=_list(map(_describe, edited))))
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


async def _plan(ui: Frontend, entry_id: str, *, after: bool) -> RestorePlan:
    return await ui.session.query(RestorePlanQuery(entry_id, after), RestorePlan)


def _count(plan: RestorePlan) -> str:
    back = f"{wording.plural(len(plan.changes), 'file')} can go back" if plan.changes else ""
    if plan.left:
        return f"{back or 'No file can go back'}; {len(plan.left):,} changed but cannot."
    return f"{back}." if back else "No file would change."


def _list_plan(plan: RestorePlan) -> str:
    left = (f"{'stays':<8}{each.path} ({each.why})" for each in plan.left)
    return "\n".join(filter(None, [_list(map(_describe, plan.changes)), _list(left)]))


def _describe(change: FileChange) -> str:
    what = f"{change.action:<8}{change.path}"
    if change.moved_from:
        what = f"{'move':<8}{change.moved_from} back to {change.path}"
    return f"{what} ({change.why})" if change.why else what


def _list(lines: Iterable[str]) -> str:
    listed = list(lines)
    more = [f"and {len(listed) - _LISTED_FILES:,} more"] * (len(listed) > _LISTED_FILES)
    return "\n".join(listed[:_LISTED_FILES] + more)
