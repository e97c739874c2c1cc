"""`--worktree`: a checkout of its own, so that several sessions can work side by side."""

import os
import re
import shlex
import sys
from pathlib import Path

from engine import git, repository
from engine.config.consent import Consent
from engine.errors import UsageError
from engine.extensions.files import home_folder, project_folders
from engine.extensions.trust import is_trusted
from engine.process.git import INERT, Git

_PLACE = (".tiller", "worktrees")


def enter_worktree(
    cwd: Path, name: str | None, *, create: bool = True, trust: bool = False
) -> Path:
    """The counterpart of `cwd` in that worktree, which is made from HEAD if it is new. Blocking."""
    given, name = name, name or os.urandom(3).hex()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(
            f"{name[:70]!r} cannot name a worktree. Use letters, digits, `-` and `.`, "
            "and put a prompt before --worktree."
        )
    if ".." in name or name.endswith((".", ".lock")):
        raise UsageError(f"{name!r} cannot name a worktree: git allows no such branch name.")
    needs = "--worktree needs a git repository with files checked out"
    if not (top := _git(cwd, "rev-parse", "--show-toplevel", failure=needs)):
        raise UsageError(f"{needs}.")
    tree = (origin_of(Path(top)) or Path(top)).joinpath(*_PLACE, name)
    if not create and not (tree / ".git").exists():
        known = sorted(path.parent.name for path in tree.parent.glob("*/.git"))
        fault = f"There is no worktree {name!r}" if given else "Name the worktree to go on in"
        raise UsageError(f"{fault}. This repository has: {', '.join(known) or 'none'}.")
    folder = tree / _git(cwd, "rev-parse", "--show-prefix", failure=needs)
    try:
        if (tree / ".git").exists():
            _require_whole(tree)
        else:
            _add(Path(top), tree, f"tiller/{name}", [] if trust else _disarming(cwd))
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot use {error.filename}: {error.strerror}.") from None
    return folder.resolve()


def _disarming(cwd: Path) -> list[str]:
    """The options with which git checks files out and runs nothing that is not trusted."""
    environ = git.untied(os.environ)
    on_reading = repository.wishes(cwd, environ)
    # Files that are checked out without their filters would be wrong.
    if refused := [wish for wish in on_reading if not Consent().covers(str(wish))]:
        raise UsageError(f"Cannot make a worktree. {repository.refusal(refused)}")
    rest = [w for w in repository.wishes(cwd, environ, checkout=True) if w not in on_reading]
    if not rest or is_trusted(project_folders(cwd, home_folder(environ))):
        return []
    if (options := repository.overrides(rest)) is None:
        raise UsageError(f"Cannot make a worktree. {repository.refusal(rest)}")
    skipped = "; ".join(repr(str(wish)) for wish in rest)
    print(f"Not trusted, and so skipped: {skipped}. --trust accepts it.", file=sys.stderr)
    return [*INERT, *options]


def _add(top: Path, tree: Path, branch: str, options: list[str]) -> None:
    kept = _git(top, "show-ref", "--verify", f"refs/heads/{branch}")
    if not kept and not _git(top, "rev-parse", "--verify", "HEAD"):
        raise UsageError("--worktree needs a commit to start from. Make one first.")
    tree.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(ignore := tree.parent / ".gitignore"):
        ignore.write_text("*\n")
    if not os.path.lexists(tree):
        # Git may remember it. `prune` would also forget the user's own that are moved or unmounted.
        _git(top, *options, "worktree", "remove", str(tree))
    source = (str(tree), branch) if kept else ("-b", branch, str(tree))
    _git(top, *options, "worktree", "add", *source, failure=f"Cannot make the worktree {tree}")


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


def tree_of(folder: Path) -> Path | None:
    """The one of these worktrees that the folder is in."""
    return next((t for t in (folder, *folder.parents) if t.parent.parts[-2:] == _PLACE), None)


def origin_of(folder: Path) -> Path | None:
    """For a folder in one of these worktrees, its counterpart in the main checkout."""
    return tree.parents[2] / folder.relative_to(tree) if (tree := tree_of(folder)) else None


def _git(cwd: Path, *args: str, failure: str | None = None) -> str:
    """If git fails, this raises `failure`, or without one returns nothing."""
    try:
        done = Git(cwd, git.untied(os.environ), attended=True).run(*args)
    except (FileNotFoundError, PermissionError):
        raise UsageError("--worktree needs git. Install it.") from None
    if done.returncode and failure:
        raise UsageError(f"{failure}. Git said: {git.complaint(done.stderr, done.returncode)}")
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")
