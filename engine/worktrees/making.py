"""A checkout of its own, so that several sessions can work side by side. Blocking."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

from engine import git, paths, repository
from engine.config.consent import Consent
from engine.errors import UsageError
from engine.extensions.files import home_folder, project_folders
from engine.extensions.trust import is_trusted
from engine.log.store import now_ms
from engine.process.git import INERT
from engine.worktrees import copying, places
from engine.worktrees.places import BRANCH_PREFIX, Record
from engine.worktrees.progress import ignored_in
from engine.worktrees.running import Runner, untrusted

Warn = Callable[[str], None]
_NEEDS = "A worktree needs a git repository with files checked out"
_FILLERS = "a an and can for i in is it me my of on please that the this to we with you"


def enter_worktree(
    cwd: Path,
    name: str | None,
    *,
    create: bool = True,
    trust: bool = False,
    warn: Warn | None = None,
) -> Path:
    """The counterpart of `cwd` in that worktree, which is made from HEAD if it is new.

    Without `warn`, the terminal is free for warnings and for git's questions.
    """
    given, name = name, name or os.urandom(3).hex()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        advice = "" if warn else ", and put a prompt before --worktree"
        raise UsageError(
            f"{name[:70]!r} cannot name a worktree. Use letters, digits, `-` and `.`{advice}."
        )
    if ".." in name or name.endswith((".", ".lock")):
        raise UsageError(f"{name!r} cannot name a worktree: git allows no such branch name.")
    known = places.own_trees(top := require_top(cwd))
    if not create and name not in known:
        fault = f"There is no worktree {name!r}" if given else "Name the worktree to go on in"
        raise UsageError(f"{fault}. This repository has: {', '.join(sorted(known)) or 'none'}.")
    tree = known.get(name) or places.new_place(top, name)
    folder = tree / Runner(cwd).say("rev-parse", "--show-prefix", failure=_NEEDS)
    try:
        if name in known:
            _require_whole(tree)
        else:
            tell = warn or _print
            _add(Runner(top, [] if trust else _disarming(cwd, tell), not warn), tree, tell)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot use {error.filename}: {error.strerror}.") from None
    return folder.resolve()


def require_top(cwd: Path) -> Path:
    if not (top := Runner(cwd).say("rev-parse", "--show-toplevel", failure=_NEEDS)):
        raise UsageError(f"{_NEEDS}.")
    return Path(os.path.realpath(top))


def name_for(task: str, cwd: Path) -> str:
    """From the task's first words. Neither a worktree nor a branch has it yet."""
    fillers = _FILLERS.split()
    words = [word for word in re.findall(r"[^\W_]+", task[:500].lower()) if word not in fillers]
    stem, top = "-".join(words[:3])[:30].strip("-") or "task", require_top(cwd)
    branches = Runner(top).say("for-each-ref", "--format=%(refname)", f"refs/heads/{BRANCH_PREFIX}")
    taken = {*places.own_trees(top), *(ref.split("/")[3].lower() for ref in branches.split())}
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(n for n in names if n not in taken and not places.new_place(top, n).exists())


def _print(text: str) -> None:
    print(text if text.isprintable() else ascii(text), file=sys.stderr)


def _disarming(cwd: Path, warn: Warn) -> list[str]:
    """The options with which git checks files out and runs nothing that is not trusted."""
    environ = git.untied(os.environ)
    # Files that are checked out without their filters would be wrong.
    if refused := untrusted(cwd, Consent()):
        raise UsageError(f"Cannot make a worktree. {repository.refusal(refused)}")
    on_reading = repository.wishes(cwd, environ)
    rest = [w for w in repository.wishes(cwd, environ, checkout=True) if w not in on_reading]
    if not rest or is_trusted(project_folders(cwd, home_folder(environ))):
        return []
    if (options := repository.overrides(rest)) is None:
        raise UsageError(f"Cannot make a worktree. {repository.refusal(rest)}")
    skipped = "; ".join(repr(str(wish)) for wish in rest)
    warn(f"Not trusted, and so skipped: {skipped}. --trust accepts it.")
    return [*INERT, *options]


def _add(here: Runner, tree: Path, warn: Warn) -> None:
    began = now_ms()
    branch, main = BRANCH_PREFIX + tree.name, places.main_of(here.cwd)
    kept = here.succeeds("show-ref", "--verify", f"refs/heads/{branch}")
    head = here.say("rev-parse", "--verify", "HEAD")
    if not (kept or head):
        raise UsageError("A worktree needs a commit to start from. Make one first.")
    patterns = copying.patterns_of(main)
    paths.make_private(tree.parent)
    # Git may remember it. `prune` would also forget the user's own that are moved or unmounted.
    for old in places.checkouts(here.cwd):
        ours = old.name == tree.name and places.tree_of(old.top) == old.top
        if ours and not os.path.lexists(old.top):
            here.say("worktree", "remove", str(old.top))
    source = (str(tree), branch) if kept else ("-b", branch, str(tree))
    here.say("worktree", "add", *source, failure=f"Cannot make the worktree {tree}")
    given = ignored_in(tree, copying.copy_ignored(main, tree, patterns, warn))
    base = here.say("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")
    record = Record(str(main), base, "" if kept else head, True, given, began)
    places.keep_record(tree, record)


def _require_whole(tree: Path) -> None:
    own, where = git.own_folder(tree), shlex.quote(str(tree))
    if not own.is_dir():
        raise UsageError(
            f"The worktree {tree} has lost its repository. "
            f"If that has moved, run `git worktree repair {where}`."
        )
    # Git holds this lock while it checks the files out, and writes the index last.
    if (own / "locked").exists() and not (own / "index").exists():
        raise UsageError(
            f"The worktree {tree} is only half made. Unless git is still at it, "
            f"run `git worktree unlock {where}; git worktree remove --force {where}`."
        )
