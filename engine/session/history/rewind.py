"""Going to another point of the conversation, of the files, or of both."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from engine.faults import explain
from engine.log.files import new_id
from engine.log.replay import Lineage
from engine.log.state import State
from engine.log.tree import Node, Spot, Tree, latest_prompts
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol.commands import Rewind
from engine.protocol.items import Item, UserItem
from engine.protocol.views import FileLeft, RestorePlan
from engine.session.history import compaction, context, snapshots, unfinished
from engine.session.history.summaries import summarise
from engine.session.session import Session
from engine.session.step import Elsewhere, JobGroup, Refused

_TREE_KEPT = 120  # seconds
_last_read: dict[Session, Tree] = {}


async def read_tree(session: Session, last: int | None = 0, also: str | None = None) -> Tree:
    """For a job. With nodes for the branch's `last` prompts and `also`, or with None for all."""
    log, places = session.log, session.state.history.transcript[:]

    def read() -> Tree:
        only = None if last is None else latest_prompts(log, places, last) | {also or ""}
        return Tree.read(log.id, only, mark=also, all_changes=not last)

    tree = _last_read[session] = await asyncio.to_thread(read) if log.on_disk else Tree()
    asyncio.get_running_loop().call_later(_TREE_KEPT, _last_read.pop, session, None)
    return tree


async def _tree_with(session: Session, entry_id: str) -> Tree:
    """A picker, each of its previews and the rewind itself share one reading of the log."""
    tree = _last_read.get(session)
    if tree and tree.leaf == session.state.leaf and entry_id in tree.nodes:
        return tree
    return await read_tree(session, also=entry_id)


def _prompt_of(session: Session, node: Node) -> UserItem:
    match session.log.read([node.place]):
        case [e.Entry(payload=e.ItemAdded(UserItem() as prompt))]:
            return prompt
    raise Refused("That message is no longer in the session's log.")


def _node(tree: Tree, entry_id: str) -> Node:
    if entry_id not in tree.nodes:
        raise Refused("This session has no such message. /tree shows those it has.")
    return tree.nodes[entry_id]


async def preview(session: Session, entry_id: str, *, after: bool) -> RestorePlan:
    tree = await _tree_with(session, entry_id)
    node = _node(tree, entry_id)
    changes = tree.changes_since(node.after if after else node.before)
    return await session.project.files.plan(changes) if changes else RestorePlan()


async def rewind(session: Session, command: Rewind) -> None:
    session.running.require_free("rewind")
    if command.summarise:
        session.models.require()
    with snapshots.rewinding(session):
        tree = await _tree(session, partial(_tree_with, session, command.entry_id))
        node, step = _node(tree, command.entry_id), e.Rewound(command.conversation, command.files)
        target = node.after if command.after else node.before
        back = _prompt_of(session, node) if command.conversation and not command.after else None
        left = await _travel(session, tree, target, step, back, overwrite=command.overwrite)
        await snapshots.restore(session)
        if command.summarise and left:
            _summarise_branch(session, left)


async def restore_files(session: Session, entry_id: str, *, overwrite: bool) -> None:
    """To how they were at any entry."""
    session.running.require_free("restore files")
    with snapshots.rewinding(session):
        tree = await _tree(session, partial(read_tree, session, also=entry_id))
        await _travel(session, tree, tree.marked, e.Rewound(False, True), overwrite=overwrite)
        await snapshots.restore(session)


async def undo_rewind(session: Session) -> None:
    session.running.require_free("undo a rewind")
    with snapshots.rewinding(session):
        tree = await _tree(session, partial(read_tree, session))
        if not tree.last_rewind:
            raise Refused("There is no rewind to undo.")
        await _travel(session, tree, *tree.last_rewind, overwrite=False)
        await snapshots.restore(session)


async def retry(session: Session, ask_again: Callable[[UserItem], None]) -> None:
    session.running.require_free("retry")
    session.models.require()
    with snapshots.rewinding(session):
        tree = await _tree(session, partial(read_tree, session, last=1))
        node = next((each for each in reversed(tree.nodes.values()) if each.point.current), None)
        if not node:
            raise Refused("There is no prompt to answer again.")
        prompt = _prompt_of(session, node)
        await _travel(session, tree, node.before, e.Rewound(True, False), overwrite=False)
        if tree.changes_since(node.before):
            session.notice("Files stay as the last answer left them. /rewind restores them too.")
        ask_again(prompt)


async def _tree(session: Session, read: Callable[[], Awaitable[Tree]]) -> Tree:
    await snapshots.restore(session)  # one whose end could not be logged
    unfinished.keep_unfinished(session, crashed=True)
    return await Elsewhere(read, on_cancel="refuse")


async def _travel(
    session: Session,
    tree: Tree,
    spot: Spot,
    step: e.Rewound,
    give_back: UserItem | None = None,
    *,
    overwrite: bool,
) -> list[Item]:
    """Logs all of it, but touches no file. Returns the items that were left behind."""
    changes, id = tree.changes_since(spot) if step.files else [], new_id()

    async def prepare() -> tuple[State | None, RestorePlan]:
        target, plan = State() if step.conversation else None, RestorePlan()
        if target and spot.entry_id:
            target = await asyncio.to_thread(Lineage(session.log.id).replay, spot.entry_id)
        if changes:
            plan = await session.project.files.prepare(id, changes, overwrite=overwrite)
        return target, plan

    target, plan = await Elsewhere(prepare, on_cancel="refuse")
    if give_back:
        session.draft.give_back(give_back)
    session.record(step)
    if changes:
        session.record(e.FilesSaved(id, "before", id, restore=True))
    elif step.files:
        session.notice("Restored 0 files.")
    asked = (FileLeft(each.path, each.why) for each in plan.changes if each.why and not overwrite)
    if left := [*asked, *plan.left]:
        session.notice(f"Left as they are: {snapshots.listing(left)}", "warning")
    for caveat in plan.caveats:
        session.notice(caveat, "warning")
    return _move_to(session, target) if target else []


def _move_to(session: Session, target: State) -> list[Item]:
    """Cut back to what both branches share, then append the target's other entries again."""
    here, there = session.state.history, target.history

    def items_shared() -> int:
        return _in_common(*([each.id for each in side.origins] for side in (here, there)))

    def restore(keep_shown: int) -> None:
        """The model gets the target's items, and the transcript no copy of them."""
        keep = items_shared()
        pairs = zip(there.items[keep:], there.origins[keep:], strict=True)
        restored = tuple(e.Restored(item, *origin) for item, origin in pairs)
        session.log.append(e.BranchMoved(keep, keep_shown, restored))

    shared, kept = items_shared(), _in_common(here.transcript, there.transcript)
    left = here.items[shared:]
    if kept <= there.shown_before(shared):
        session.log.append(e.BranchMoved(shared))
        kept = there.shown_before(shared)
    else:  # A summary stands for part of what both show.
        restore(kept)
    for entry in (each for place in there.transcript[kept:] for each in session.log.read([place])):
        if isinstance(payload := entry.payload, e.ItemAdded):
            payload = e.ItemAdded(payload.item, copy_of=payload.copy_of or entry.id)
        session.log.append(payload)
    if here.items != there.items:  # The branch was cut inside the tail that a summary kept.
        restore(len(here.transcript))
    if target.todos != session.state.todos or (target.todos and shared < len(there.items)):
        session.record(e.TodosSet(target.todos))
    session.running.note_todos(session.state.todos)
    session.emit(ev.TranscriptReplaced(session.page()))
    unfinished.keep_unfinished(session, crashed=True)
    return left


def _in_common(ours: Sequence[object], theirs: Sequence[object]) -> int:
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((n for n, (one, other) in pairs if one != other), min(len(ours), len(theirs)))


def _summarise_branch(session: Session, left: list[Item]) -> None:
    def done(summary: str) -> None:
        session.running.end_summary()
        text = f"The user went back from an attempt that is summarised here:\n\n{summary}"
        session.record(e.Superseded((UserItem(text, "compaction_summary"),)))

    def failed(error: Exception) -> None:
        session.running.end_summary()
        session.notice(f"The branch was left without a summary. {explain(error)}", "warning")

    model = compaction.summary_model(session)
    session.running.begin_summary(jobs := JobGroup(session.step, failed))
    spent, window = (
        partial(jobs.report, partial(compaction.count_usage, session)),
        model.context_window,
    )
    jobs.start(
        partial(
            summarise,
            model,
            context.fit_to_send(session, left),
            window=window,
            focus=None,
            spent=spent,
        ),
        done,
    )
