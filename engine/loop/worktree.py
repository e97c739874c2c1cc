"""`--worktree`: a checkout of its own, so that several sessions can work side by side."""

import os
import re
import subprocess
from pathlib import Path

from engine.errors import UsageError

_PLACE = (".tiller", "worktrees")


def enter_worktree(cwd: Path, name: str | None) -> Path:
    """The counterpart of `cwd` in that worktree, which is made from HEAD if it is new. Blocking."""
    name = name or os.urandom(3).hex()
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(f"{name!r} cannot name a worktree. Use letters, digits, `-` and `.`.")
    top = Path(_git(cwd, "rev-parse", "--show-toplevel"))
    tree, branch = (origin_of(top) or top).joinpath(*_PLACE, name), f"tiller/{name}"
    if not (tree / ".git").exists():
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


def origin_of(folder: Path) -> Path | None:
    """For a folder in one of these worktrees, its counterpart in the main checkout."""
    for tree in (folder, *folder.parents):
        if tree.parent.parts[-2:] == _PLACE:
            return tree.parents[2] / folder.relative_to(tree)
    return None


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
