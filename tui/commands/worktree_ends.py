"""How a worktree ends: merged, removed, or tidied away as the user leaves."""

import asyncio
import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from engine.config.consent import Consent
from engine.errors import TillerError
from engine.extensions.settings import first_few
from engine.host import directory, finding, visiting
from engine.host.finding import Residents
from engine.protocol.commands import Submit
from engine.session.launch import Launch
from engine.worktrees import finishing, places, progress
from engine.worktrees.places import BRANCH_PREFIX, Checkout
from engine.worktrees.progress import Progress
from tui.chat.others import state_of, title_of
from tui.commands import wording, worktree_wording
from tui.commands.frontend import Frontend
from tui.commands.menus import Choice, Menu

_CANCEL = Choice("", "Cancel")


async def look_at(ui: Frontend, tree: Checkout) -> tuple[Progress, Residents]:
    link, here = ui.session.link, Path(ui.session.conversation.cwd)
    live = await link.board()
    if not (work := await asyncio.to_thread(progress.progress_at, tree.top, link.consent, here)):
        raise TillerError(f"The worktree {tree.name} is gone.")
    return work, (await asyncio.to_thread(finding.residents, [tree.top], live))[0]


async def session_in(ui: Frontend, folder: Path, latest: str | None) -> str | Launch:
    """The folder's latest session, made live. Without one, how to open a new one."""
    if not latest:
        return await ui.session.link.launch_in(folder, ui.session)
    await finding.make_live(latest, ui.session.link.launch_for(latest))
    return latest


async def merge(ui: Frontend, tree: Checkout, *, unprompted: bool = False) -> None:
    work, residents = await look_at(ui, tree)
    _require_quiet(residents)
    if work.conflicts:
        return await _conflicted(ui, tree, work.conflicts)
    target = work.target.branch
    message = worktree_wording.commit_subject(
        residents.title or f"Work of the worktree {tree.name}"
    )
    if not (work.has_work or progress.is_merging(tree.top)):
        return ui.say(f"{tree.name} has nothing that {target or 'the main checkout'} lacks.")
    commit = f"Its changes are committed first, as “{message}”."
    if progress.is_merging(tree.top):
        commit = "The merge that was begun there is committed first, as its files are now."
    intro = (f"{worktree_wording.changes(work).capitalize()}.", commit * bool(work.changed))
    ways = [Choice("remove", "Merge, and remove it"), Choice("keep", "Merge, and keep it")]
    also = worktree_wording.side_effects(work, residents.live)
    if work.nested:
        ways, also = ways[1:], f"It has to stay, for its {worktree_wording.unpushed(work)}."
    menu = Menu(
        f"Merge {tree.name} into {target or 'the main checkout'}?",
        [*ways, _CANCEL],
        " ".join(filter(None, (*intro, also))),
        "\n".join(work.changed),
        unprompted=unprompted,
    )
    if not (picked := await ui.pick(menu)):
        return
    now, residents = await look_at(ui, tree)
    _require_quiet(residents)
    if (
        now._replace(target=work.target, commits=work.commits) != work
        or now.target.branch != target
    ):
        raise TillerError(f"{tree.name} has changed meanwhile, so nothing was merged. Look again.")
    if conflicts := await asyncio.to_thread(finishing.merge, now, message, ui.session.link.consent):
        return await _conflicted(ui, tree, conflicts)
    said = f"Merged {tree.name} into {target}."
    try:
        if picked == "remove":
            await _take_away(ui, work._replace(changed=(), commits=0), residents)
            said = f"Merged {tree.name} into {target}, and removed it."
    finally:
        ui.say(said)


async def remove(ui: Frontend, tree: Checkout) -> None:
    work, residents = await look_at(ui, tree)
    _require_quiet(residents)
    # A branch that is not Tiller's always stays.
    loses_commits = work.commits and (tree.branch.startswith(BRANCH_PREFIX) or not tree.branch)
    lost = [
        f"{wording.plural(len(work.changed), 'file')} with uncommitted changes"
        * bool(work.changed),
        f"{wording.plural(work.commits, 'unmerged commit')}" * bool(loses_commits),
        worktree_wording.unpushed(work),
    ]
    loss = " and ".join(filter(None, lost))
    choices = [Choice("all", "Remove it, and lose that work" if loss else "Remove it"), _CANCEL]
    if loses_commits and tree.branch:
        choices.insert(1, Choice("folder", f"Remove it, but keep its commits on {tree.branch}"))
    also = worktree_wording.side_effects(work, residents.live)
    menu = Menu(
        f"Remove the worktree {tree.name}?",
        choices[::-1] if loss else choices,
        f"It has {loss or 'no work that would be lost'}. {also}".strip(),
        "\n".join(work.changed),
    )
    if picked := await ui.pick(menu):
        residents = (await look_at(ui, tree))[1]
        await _take_away(ui, work, residents, keep_branch=picked == "folder")
        last = f" Its last commit was {work.tree.head[:12]}." * bool(loses_commits)
        ui.say(f"Removed the worktree {tree.name}.{last}")


def on_leaving(folders: Iterable[str], consent: Consent) -> list[str]:
    """Of the worktrees that a chat was in, an unused one goes, and the rest are named. Blocking."""
    trees = {tree for each in folders if (tree := places.tree_of(Path(each))) and tree.is_dir()}
    if not trees:
        return []
    found, said = asyncio.run(directory.survey()), []
    taken = [Path(status.cwd) for _, status in found.sessions]
    with contextlib.suppress(OSError):
        taken.append(Path.cwd())  # and so the user's shell
    for tree in sorted(trees):
        try:
            if not (work := progress.progress_at(tree, consent)):
                continue
            in_use = found.problems or any(each.is_relative_to(tree) for each in taken)
            if not in_use and finishing.is_unused(work):
                finishing.remove(work, consent)
                said.append(f"The worktree {tree.name} was not used, and is removed.")
            else:
                how = wording.facts(worktree_wording.branch(work), worktree_wording.changes(work))
                said.append(
                    f"The worktree {tree.name} stays ({how}), in {wording.folder(str(tree))}"
                )
                said.append(f"To merge or remove it: /worktree {tree.name}")
        except (TillerError, OSError) as error:
            said.append(f"The worktree {tree} stays. {error}")
    return said


def _require_quiet(residents: Residents) -> None:
    for status in residents.live:
        if (state := state_of(status)) in ("needs you", "working"):
            doing = "is still working" if state == "working" else "waits for your answer"
            raise TillerError(f"“{title_of(status)}” {doing} there. Let it finish, or stop it.")


async def _take_away(
    ui: Frontend, work: Progress, residents: Residents, *, keep_branch: bool = False
) -> None:
    session, top = ui.session, work.tree.top
    _require_quiet(residents)
    for status in residents.live:
        if status.attached > (status.session == session.conversation.session_id):
            raise TillerError(f"Another terminal is in {work.tree.name}, so it stays. Quit that.")
    if Path(session.conversation.cwd).is_relative_to(top):
        await session.go(await session.link.launch_in(work.target.top, session))
    for status in residents.live:
        await visiting.stop(status.session)
    with contextlib.suppress(OSError):
        if Path.cwd().is_relative_to(top):
            os.chdir(work.target.top)
    await asyncio.to_thread(finishing.remove, work, session.link.consent, keep_branch=keep_branch)


async def _conflicted(ui: Frontend, tree: Checkout, files: tuple[str, ...]) -> None:
    work, residents = await look_at(ui, tree)
    target = work.target.branch
    menu = Menu(
        f"{tree.name} conflicts with {target}",
        [
            Choice("model", "Have the model resolve it"),
            Choice("user", "Resolve it myself"),
            _CANCEL,
        ],
        f"In {first_few(files, 6)}. It is resolved in the worktree, and {target} is untouched.",
    )
    if not (picked := await ui.pick(menu)):
        return
    again = f"/worktree merge {tree.name}"
    if not (files := await asyncio.to_thread(finishing.begin_merge, work, ui.session.link.consent)):
        return ui.say(f"Nothing conflicts any more. {again} goes on.")
    if picked == "user":
        return ui.say(f"The conflicts are marked in {wording.folder(str(tree.top))}. Then: {again}")
    message = Submit(worktree_wording.conflict_prompt(work, files))
    if Path(ui.session.conversation.cwd).is_relative_to(tree.top):
        await ui.session.do(message)
    else:
        await visiting.set_to_work(await session_in(ui, tree.top, residents.latest), message)
    ui.say(f"The model is resolving it. When it is done, review that, or: {again}")
