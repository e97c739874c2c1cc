"""Merging a worktree's work, and removing it. Blocking.

A conflict is only ever met in the worktree: the checkout that is merged into is the user's own.
"""

from pathlib import Path

from engine import git
from engine.config.consent import Consent
from engine.errors import TillerError
from engine.log.listing import list_sessions
from engine.process.git import INERT
from engine.worktrees import places
from engine.worktrees.places import BRANCH_PREFIX
from engine.worktrees.progress import Progress, is_merging, progress_at
from engine.worktrees.running import Runner

_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisection",
}


def merge(work: Progress, message: str, consent: Consent) -> tuple[str, ...]:
    """Commit what is not, with that message, and merge. Returns the files that conflict instead."""
    tree, target = work.tree, work.target
    if not target.branch:
        raise TillerError(f"{target.top} is on no branch. Check out the one to merge into.")
    if not work.missing:
        _require_at_rest(tree.top)
    _require_at_rest(target.top, merging=is_merging(target.top))
    if work.conflicts:
        return work.conflicts
    into, source = Runner.writing(target.top, consent), tree.branch or tree.head
    if not work.missing:
        there, failure = Runner.writing(tree.top, consent), f"Cannot commit in {tree.name}"
        if (merging := is_merging(tree.top)) or work.changed:
            there.say("add", "--all", failure=failure)
            if merging or not there.succeeds("diff-index", "--cached", "--quiet", "HEAD", "--"):
                words = ("--no-edit", "--cleanup=strip") if merging else ("-m", message)
                there.say("commit", *words, failure=failure)
        source = tree.branch or there.say("rev-parse", "HEAD", failure=failure)
        try:
            if conflicts := begin_merge(work, consent):
                return conflicts
        finally:
            _call_off(there._replace(options=INERT))
    # After a merge the other way, a fast-forward would put the target's commits on the side.
    crossed = into.say("rev-list", "--merges", "-1", f"HEAD..{source}", "--")
    options = ("--no-edit", "--no-overwrite-ignore", *["--no-ff"] * bool(crossed))
    try:
        into.say("merge", *options, source, failure=f"Nothing was merged into {target.branch}")
    finally:
        _call_off(into)
    return ()


def begin_merge(work: Progress, consent: Consent) -> tuple[str, ...]:
    """Bring the target into the worktree, without a commit. Returns the files that conflict."""
    if work.conflicts:
        return work.conflicts
    there = Runner.writing(work.tree.top, consent)._replace(options=INERT)
    failure = f"Cannot try the merge in {work.tree.name}"
    try:
        there.say("merge", "--no-commit", "--no-ff", work.target.branch, failure=failure)
    except TillerError:
        if not (conflicts := there.names("diff-files", "-z", "--name-only", "--diff-filter=U")):
            raise
        return tuple(dict.fromkeys(conflicts))
    return ()


def remove(agreed: Progress, consent: Consent, *, keep_branch: bool = False) -> None:
    """`agreed` is what the user has been told would go. Only a branch of Tiller's goes with it."""
    tree, main = agreed.tree, agreed.target.top
    now = progress_at(tree.top, consent, main)
    if not now:
        raise TillerError(f"The worktree {tree.name} is gone already.")
    news = {*now.changed, *now.ignored} - {*agreed.changed, *agreed.ignored}
    if news or {*now.nested} - {*agreed.nested} or (now.commits and now.tree != tree):
        raise TillerError(f"{tree.name} has changed meanwhile, so it stays. Look at it again.")
    runner, failure = Runner(main, INERT), f"Cannot remove the worktree {tree.name}"
    runner.say("worktree", "remove", "--force", str(tree.top), failure=failure)
    places.forget(tree.top)
    if tree.branch.startswith(BRANCH_PREFIX) and not keep_branch:
        runner.say("branch", "-D", tree.branch, failure=f"The branch {tree.branch} stays")


def is_unused(work: Progress) -> bool:
    """Tiller made it, and it has seen no change, no commit and no conversation."""
    top = work.tree.top
    touched = work.changed or work.ignored or work.nested
    untouched = work.tree.head == places.record_of(top).start and not touched
    return untouched and not places.sessions_in(top, list_sessions())


def _require_at_rest(top: Path, *, merging: bool = False) -> None:
    own = git.own_folder(top)
    begun = (what for name, what in _UNDER_WAY.items() if (own / name).exists())
    if what := "merge" if merging else next(begun, None):
        raise TillerError(f"A {what} is under way in {top}. Finish or abort it first.")


def _call_off(runner: Runner) -> None:
    if is_merging(runner.cwd):
        runner.say("merge", "--abort", failure=f"A merge is left half done in {runner.cwd}")
