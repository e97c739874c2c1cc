"""`/worktree`: listing, starting and reviewing worktrees."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

from engine import git
from engine.client.client import Client
from engine.errors import TillerError
from engine.host import finding, visiting
from engine.host.finding import Residents
from engine.protocol.queries import ChangesQuery, ReviewNotesQuery
from engine.protocol.review import Changes, ReviewNotes
from engine.worktrees import making, places, progress
from engine.worktrees.places import Checkout
from engine.worktrees.progress import Progress
from tui.chat.others import marked
from tui.commands import wording, worktree_wording
from tui.commands.frontend import Frontend
from tui.commands.menus import Choice, Menu
from tui.commands.worktree_ends import look_at, merge, remove, session_in
from tui.plaintext import one_line

_NEW = "new"


async def run(ui: Frontend, argument: str) -> None:
    verb, _, name = (part.strip() for part in argument.strip().partition(" "))
    match verb.lower():
        case "start" | "new":
            await _start(ui, name or None)
        case "" | "list" if not name:
            if tree := await _pick(ui, "Worktrees", may_start=True):
                await _act_on(ui, tree)
        case "merge" | "remove" as action:
            if tree := await _meant(ui, name, f"{action.capitalize()} which worktree?"):
                await (merge if action == "merge" else remove)(ui, tree)
        case _ if name:
            raise TillerError("Use /worktree, or /worktree start, merge or remove with a name.")
        case _ if tree := _named(await _trees(ui), verb):
            await _act_on(ui, tree)
        case _:
            await _start(ui, verb)


async def make(ui: Frontend, name: str | None) -> Path:
    warnings: list[str] = []
    here, trust = Path(ui.session.conversation.cwd), ui.session.link.consent.everything
    folder = await asyncio.to_thread(
        making.enter_worktree, here, name, trust=trust, warn=warnings.append
    )
    for warning in warnings:
        ui.say(warning, "warning")
    return folder


async def review(ui: Frontend, session_id: str | None, folder: Path) -> None:
    """Comments go to that session, while the user stays with their own. A merge is offered."""
    here, consent = ui.session, ui.session.link.consent
    top = await asyncio.to_thread(git.top_of, folder)
    work = await asyncio.to_thread(progress.progress_at, top, consent) if top else None
    async with AsyncExitStack() as held:
        session: Client = here
        if session_id != here.conversation.session_id:
            there = await session_in(ui, folder, session_id)
            session = await held.enter_async_context(visiting.visit(there, "mirror", seen=True))
        changes = await session.query(ChangesQuery("branch" if work else "session"), Changes)
        if changes.files:
            await ui.review(session, changes, await session.query(ReviewNotesQuery(), ReviewNotes))
        else:
            ui.say(f"{changes.title}: no changes.")
        if session.working:
            if session is not here:
                ui.say("That session is at work. The status line says when it is done.")
            return
    if work and work.has_work:
        await merge(ui, work.tree, unprompted=True)


async def _trees(ui: Frontend) -> list[Checkout]:
    """The main checkout, and then its worktrees."""
    here = Path(ui.session.conversation.cwd)
    return await asyncio.to_thread(lambda: places.checkouts(making.require_top(here)))


def _named(trees: list[Checkout], name: str) -> Checkout | None:
    found = [each for each in trees[1:] if name in (each.name, each.branch)]
    found = found or [each for each in trees[1:] if name.lower() == each.name.lower()]
    if len(found) > 1:
        raise TillerError(f"{len(found)} worktrees are named {name!r}. Pick one in /worktree.")
    return found[0] if found else None


async def _meant(ui: Frontend, name: str, question: str) -> Checkout | None:
    trees, here = await _trees(ui), Path(ui.session.conversation.cwd)
    if not name:
        mine = next((each for each in trees[1:] if here.is_relative_to(each.top)), None)
        return mine or await _pick(ui, question)
    if not (tree := _named(trees, name)):
        known = ", ".join(each.name for each in trees[1:]) or "none"
        raise TillerError(f"There is no worktree {name!r}. This repository has: {known}.")
    return tree


async def _pick(ui: Frontend, title: str, *, may_start: bool = False) -> Checkout | None:
    trees, here = await _trees(ui), Path(ui.session.conversation.cwd)

    def row(tree: Checkout, residents: Residents) -> Choice:
        try:
            work = progress.progress_of(tree, trees, ui.session.link.consent)
            detail = (worktree_wording.branch(work), worktree_wording.changes(work))
        except TillerError:  # Choosing it says why.
            detail = (tree.branch, "cannot be read")
        facts = wording.facts(*detail, _session(residents))
        return Choice(str(tree.top), tree.name, facts, here.is_relative_to(tree.top))

    async def load() -> list[Choice]:
        live = await ui.session.link.board()
        found = await asyncio.to_thread(finding.residents, [each.top for each in trees[1:]], live)
        rows = (asyncio.to_thread(row, *each) for each in zip(trees[1:], found, strict=True))
        return [*await asyncio.gather(*rows), *[Choice(_NEW, "Start a new one")] * may_start]

    picked = await ui.pick(Menu(title, load=load, empty="This repository has no worktree."))
    if picked == _NEW:
        await _start(ui, None)
    return next((each for each in trees if str(each.top) == picked), None)


def _session(residents: Residents) -> str:
    if not residents.latest:
        return "no session"
    state = marked(residents.live[-1]) if residents.live else ""
    return ": ".join(filter(None, (state, one_line(residents.title, 60))))


async def _start(ui: Frontend, name: str | None) -> None:
    if name and (tree := _named(await _trees(ui), name)) and tree.top.is_dir():
        return await _open(ui, tree, (await look_at(ui, tree))[1])
    folder = await make(ui, name)
    await ui.session.go(await ui.session.link.launch_in(folder, ui.session))
    made = (places.tree_of(folder) or folder).name
    ui.say(f"This is the worktree {made}, made from the last commit. /worktree merges it.")


async def _open(ui: Frontend, tree: Checkout, residents: Residents) -> None:
    await ui.session.go(residents.latest or await ui.session.link.launch_in(tree.top, ui.session))


async def _act_on(ui: Frontend, tree: Checkout) -> None:
    work, residents = await look_at(ui, tree)
    intro = wording.facts(
        worktree_wording.branch(work), worktree_wording.changes(work), _session(residents)
    )
    menu = Menu(tree.name, _actions(work, residents), f"{intro}\n{wording.folder(str(tree.top))}")
    match await ui.pick(menu):
        case "open":
            await _open(ui, tree, residents)
        case "review":
            await review(ui, residents.latest, tree.top)
        case "merge":
            await merge(ui, tree)
        case "remove":
            await remove(ui, tree)


def _actions(work: Progress, residents: Residents) -> list[Choice]:
    there = not work.missing
    offered = {
        Choice("open", "Open its session" if residents.latest else "Start a session in it"): there,
        Choice("review", "Review its changes"): there and work.has_work,
        Choice("merge", f"Merge it into {work.target.branch or 'the main one'}…"): work.has_work,
        Choice("remove", "Remove it…"): True,
    }
    return [choice for choice, wanted in offered.items() if wanted]
