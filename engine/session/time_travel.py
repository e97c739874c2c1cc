"""Going to another point of the conversation, of the files, or of both."""

import asyncio
from functools import partial

from engine.faults import explain
from engine.log.files import new_id
from engine.log.replay import Lineage
from engine.log.state import State
from engine.log.tree import Node, Spot, Tree, latest_prompts
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol.commands import Retry, Rewind, UndoRewind
from engine.protocol.items import Item, UserItem
from engine.protocol.views import FileLeft, RestorePlan
from engine.session import interruptions, models, snapshots, starting, views
from engine.session.drafts import give_back
from engine.session.session import Refused, Session
from engine.session.summaries import summarise


async def read_tree(session: Session, last: int | None = 0, also: str | None = None) -> Tree:
    """With nodes for the branch's `last` prompts and for `also`, or with None for every prompt."""
    log, places = session.log, session.state.history.transcript[:]

    def read() -> Tree:
        only = None if last is None else latest_prompts(log, places, last) | {also or ""}
        return Tree.read(log.id, only, mark=also)

    session.tree = None
    session.tree = await asyncio.to_thread(read) if log.on_disk else Tree()
    return session.tree


async def _tree_with(session: Session, entry_id: str) -> Tree:
    """A picker, each of its previews and the rewind itself share one reading of the log."""
    if (tree := session.tree) and tree.leaf == session.state.leaf and entry_id in tree.nodes:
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
    return await session.workspace.files.plan(changes) if changes else RestorePlan()


def _settle(session: Session, action: str) -> None:
    session.require_idle(action)
    if "restore" in session.preparing:
        raise Refused(f"Cannot {action} until the last rewind has been finished.")
    interruptions.keep_unfinished(session, crashed=True)


async def _state_at(session: Session, entry_id: str | None) -> State:
    if entry_id is None:
        return State()
    return await asyncio.to_thread(lambda: Lineage(session.log.id).replay(entry_id))


async def go(session: Session, command: Rewind | UndoRewind | Retry) -> None:
    if isinstance(command, Rewind):
        await _rewind(session, command)
    elif isinstance(command, UndoRewind):
        await _undo_rewind(session)
    else:
        await _retry(session)


async def _rewind(session: Session, command: Rewind) -> None:
    _settle(session, "rewind")
    tree = await _tree_with(session, command.entry_id)
    node = _node(tree, command.entry_id)
    if command.summarise:
        models.require_model(session)
    step = e.Rewound(command.conversation, command.files)
    target = node.after if command.after else node.before
    left = await _travel(session, tree, target, step, overwrite=command.overwrite)
    if command.conversation and not command.after:
        give_back(session, _prompt_of(session, node))
    await _restore(session)
    if command.summarise and left:
        _summarise_branch(session, left)


async def restore_files(session: Session, entry_id: str, *, overwrite: bool) -> None:
    """To how they were at any entry."""
    _settle(session, "restore files")
    tree = await read_tree(session, also=entry_id)
    await _travel(session, tree, tree.marked, e.Rewound(False, True), overwrite=overwrite)
    await _restore(session)


async def _undo_rewind(session: Session) -> None:
    _settle(session, "undo a rewind")
    tree = await read_tree(session)
    if not tree.last_rewind:
        raise Refused("There is no rewind to undo.")
    await _travel(session, tree, *tree.last_rewind, overwrite=False)
    await _restore(session)


async def _retry(session: Session) -> None:
    _settle(session, "retry")
    tree = await read_tree(session, last=1)
    models.require_model(session)
    node = next((each for each in reversed(tree.nodes.values()) if each.point.current), None)
    if not node:
        raise Refused("There is no prompt to answer again.")
    prompt = _prompt_of(session, node)
    await _travel(session, tree, node.before, e.Rewound(True, False), overwrite=False)
    if tree.changes_since(node.before):
        session.notice("Files stay as the last answer left them. /rewind restores them too.")
    starting.begin_turn(session, "user", [prompt], prompt.text)


async def _travel(
    session: Session, tree: Tree, spot: Spot, step: e.Rewound, *, overwrite: bool
) -> list[Item]:
    """Logs all of it, but touches no file. Returns the items that were left behind."""
    changes, id = tree.changes_since(spot) if step.files else [], new_id()
    target = await _state_at(session, spot.entry_id) if step.conversation else None
    plan = RestorePlan()
    if changes:
        plan = await session.workspace.files.prepare(id, changes, overwrite=overwrite)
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


async def _restore(session: Session) -> None:
    if id := session.state.restoring:
        await session.log.sync()
        (await snapshots.restore(session, id))()


def _move_to(session: Session, target: State) -> list[Item]:
    """Cut back to what both branches share, then append the target's other entries again."""
    here, there = session.state.history, target.history
    pairs = zip(here.origins, there.origins, strict=False)
    shared = next(
        (n for n, (ours, theirs) in enumerate(pairs) if ours.id != theirs.id),
        min(len(here.items), len(there.items)),
    )
    left = here.items[shared:]
    session.log.append(e.BranchMoved(shared))
    # What was shown, not just what was sent: the transcript keeps what a summary stands for.
    places = there.transcript[there.shown_before(shared) :]
    # One at a time, since going back past a summary reads the whole transcript.
    for entry in (each for place in places for each in session.log.read([place])):
        if isinstance(payload := entry.payload, e.ItemAdded):
            payload = e.ItemAdded(payload.item, copy_of=payload.copy_of or entry.id)
        session.log.append(payload)
    if here.items != there.items:  # The branch was cut inside the tail that a summary kept.
        session.log.append(e.BranchMoved(0))
        for item, origin in zip(there.items, there.origins, strict=True):
            session.log.append(e.ItemAdded(item, copy_of=origin.id))
    if target.todos != session.state.todos or (target.todos and shared < len(there.items)):
        session.record(e.TodosSet(target.todos))
    session.todos_seen = session.state.todos
    session.emit(ev.TranscriptReplaced(views.page(session)))
    interruptions.keep_unfinished(session, crashed=True)
    return left


def _summarise_branch(session: Session, left: list[Item]) -> None:
    def done(summary: str) -> None:
        session.compaction, session.winding_down = None, True
        text = f"The user went back from an attempt that is summarised here:\n\n{summary}"
        session.record(e.Superseded((UserItem(text, "compaction_summary"),)))

    def failed(error: Exception) -> None:
        session.compaction, session.winding_down = None, True
        session.notice(f"The branch was left without a summary. {explain(error)}", "warning")

    model = models.summary_model(session)
    jobs = session.compaction = session.new_jobs(failed)
    spent, window = partial(jobs.report, session.record), model.context_window
    jobs.start(partial(summarise, model, left, window=window, focus=None, spent=spent), done)
