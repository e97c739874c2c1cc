"""`--worktree`: a checkout of its own, so that several sessions can work side by side."""

import os
import re
import subprocess
from pathlib import Path

from engine.errors import UsageError

_PLACE = (".tiller", "worktrees")


def enter_worktree(cwd: Path, name: str | None, *, create: bool = True) -> Path:
    """The counterpart of `cwd` in that worktree, which is made from HEAD if it is new. Blocking."""
    given, name = name, name or os.urandom(3).hex()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(
            f"{name[:70]!r} cannot name a worktree. Use letters, digits, `-` and `.`, "
            "and put a prompt before --worktree."
        )
    top = Path(_git(cwd, "rev-parse", "--show-toplevel"))
    tree, branch = (origin_of(top) or top).joinpath(*_PLACE, name), f"tiller/{name}"
    if not (tree / ".git").exists():
        if not create:
            known = sorted(path.parent.name for path in tree.parent.glob("*/.git"))
            fault = f"There is no worktree {name!r}" if given else "Name the worktree to go on in"
            raise UsageError(f"{fault}. This repository has: {', '.join(known) or 'none'}.")
        _git(top, "rev-parse", "--verify", "HEAD")
        tree.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(ignore := tree.parent / ".gitignore"):
            ignore.write_text("*\n")
        if _git(top, "branch", "--list", branch):
            _git(top, "worktree", "prune")
            _git(top, "worktree", "add", str(tree), branch)
        else:
            _git(top, "worktree", "add", "-b", branch, str(tree))
    folder = tree / cwd.resolve().relative_to(top.resolve())
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def tree_of(folder: Path) -> Path | None:
    """The one of these worktrees that the folder is in."""
    return next((t for t in (folder, *folder.parents) if t.parent.parts[-2:] == _PLACE), None)


def origin_of(folder: Path) -> Path | None:
    """For a folder in one of these worktrees, its counterpart in the main checkout."""
    return tree.parents[2] / folder.relative_to(tree) if (tree := tree_of(folder)) else None


def _git(cwd: Path, *args: str) -> str:
    try:
        done = subprocess.run(
            ["git", *args], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise UsageError("--worktree needs git. Install it.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise UsageError(f"--worktree needs a git repository with a commit. Git said: {said}")
    return os.fsdecode(done.stdout).removesuffix("\n")
