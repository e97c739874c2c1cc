"""Where a repository's worktrees are, and what Tiller remembers of those that it made. Blocking."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from engine import git, paths
from engine.protocol.views import SessionRow
from engine.worktrees.running import Runner

BRANCH_PREFIX = "tiller/"
_IN_PROJECT = (".tiller", "worktrees")  # where 0.1.0 made them


class Record(Struct):
    """It is kept beside the worktree, where no confined command can change it."""

    origin: str = ""  # the main checkout
    base: str = ""  # the branch that it was made from
    start: str = ""  # its first commit
    needs_setup: bool = False
    given: dict[str, int] = field(default_factory=dict)  # ignored files from the set-up, with times
    made_ms: int = 0


class Checkout(NamedTuple):
    top: Path
    branch: str  # empty if HEAD is detached
    head: str

    @property
    def name(self) -> str:
        return self.top.name


def record_of(tree: Path) -> Record:
    with suppress(OSError, ValueError):
        if _is_outside(tree):
            return msgspec.json.decode(_record_path(tree).read_bytes(), type=Record)
    return Record()


def keep_record(tree: Path, record: Record) -> None:
    with suppress(UnicodeEncodeError):  # With no record, nothing is ever tidied away.
        paths.write_private(_record_path(tree), msgspec.json.encode(record))


def forget(tree: Path) -> None:
    """Once it is removed."""
    with suppress(OSError):
        if _is_outside(tree):
            _record_path(tree).unlink(missing_ok=True)
        if tree_of(tree):
            tree.parent.rmdir()


def _record_path(tree: Path) -> Path:
    return tree.with_name(f".{tree.name}.json")


def _is_outside(tree: Path) -> bool:
    return str(tree.parent.parent) == os.path.realpath(paths.worktrees_dir())


def tree_of(folder: Path) -> Path | None:
    """The one of Tiller's worktrees that the folder is in."""
    home = Path(os.path.realpath(paths.worktrees_dir()))
    if folder.is_relative_to(home):
        parts = folder.relative_to(home).parts
        return home.joinpath(*parts[:2]) if len(parts) >= 2 else None
    return next((t for t in (folder, *folder.parents) if t.parent.parts[-2:] == _IN_PROJECT), None)


def main_of(top: Path) -> Path:
    """A submodule's or a bare repository's worktree does not name a main checkout itself."""
    if main := git.main_checkout(top):
        return main
    if tree_of(top) != top:
        return top
    in_project = top.parent.parts[-2:] == _IN_PROJECT
    return top.parents[2] if in_project else Path(record_of(top).origin or top)


def origin_of(folder: Path) -> Path | None:
    """For a folder in one of Tiller's worktrees, its counterpart in the main checkout."""
    return main_of(tree) / folder.relative_to(tree) if (tree := tree_of(folder)) else None


def sessions_in(top: Path, stored: Sequence[SessionRow]) -> list[SessionRow]:
    """Without those of an earlier worktree that had its name."""
    since = record_of(top).made_ms
    return [r for r in stored if r.updated_at_ms >= since and Path(r.cwd or "").is_relative_to(top)]


def checkouts(top: Path) -> list[Checkout]:
    """The main one, and then every worktree that git knows of, whoever made it."""
    main = main_of(top)
    said = Runner(top).say("worktree", "list", "--porcelain", failure="Cannot list the worktrees")
    found = []
    for block in filter(None, said.split("\n\n")):
        facts = dict(line.partition(" ")[::2] for line in block.split("\n"))
        if "HEAD" in facts and "worktree" in facts:
            folder = Path(os.path.realpath(facts["worktree"]))
            if (folder / "HEAD").is_file() and not (folder / ".git").exists():
                folder = main  # For a submodule, git names its own folder.
            branch = facts.get("branch", "").removeprefix("refs/heads/")
            found.append(Checkout(folder, branch, facts["HEAD"]))
    return sorted(found, key=lambda each: each.top != main)


def target_of(tree: Path, known: Sequence[Checkout]) -> Checkout:
    """What it merges into: the checkout of the branch that it was made from, or the main one."""
    base = record_of(tree).base
    bases = (each for each in known if base and each.branch == base and each.top != tree)
    return next((each for each in bases if each.top.is_dir()), known[0])


def target_branch(folder: Path) -> str:
    """Empty unless the folder is in one of Tiller's worktrees."""
    return target_of(tree, checkouts(tree)).branch if (tree := tree_of(folder)) else ""


def own_trees(top: Path) -> dict[str, Path]:
    """Those that Tiller made and that still have their folder, by name."""
    known = [each.top for each in checkouts(top) if tree_of(each.top) == each.top]
    known += (link.parent for link in main_of(top).joinpath(*_IN_PROJECT).glob("*/.git"))
    return {tree.name: tree for tree in known if (tree / ".git").exists()}


def new_place(top: Path, name: str) -> Path:
    return Path(os.path.realpath(paths.worktrees_of(main_of(top)))) / name
