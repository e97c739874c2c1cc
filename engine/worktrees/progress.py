"""What a worktree holds that its base does not. Blocking."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engine import git
from engine.config.consent import Consent
from engine.process.git import INERT
from engine.worktrees import places
from engine.worktrees.places import Checkout
from engine.worktrees.running import Runner

_MARKER = re.compile(rb"(?m)^(?:<{7}|>{7}) ")
_STATUS = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=none")
_UNPUSHED = ("rev-list", "-1", "--exclude=refs/tags/*", "--all", "--not", "--remotes")
_UNMERGED = ("DD", "AU", "UD", "UA", "DU", "AA", "UU")


class Progress(NamedTuple):
    tree: Checkout
    target: Checkout  # what a merge would go into
    commits: int  # that the target lacks
    changed: tuple[str, ...] = ()  # files that are not committed
    ignored: tuple[str, ...] = ()  # those that the set-up did not leave as they are
    conflicts: tuple[str, ...] = ()  # of a merge that has been begun there
    nested: tuple[str, ...] = ()  # repositories in it, with commits that no remote has
    missing: bool = False  # its folder is gone

    @property
    def has_work(self) -> bool:
        return bool(self.commits or self.changed)


def progress_of(tree: Checkout, others: Sequence[Checkout], consent: Consent) -> Progress:
    """`others` are the repository's checkouts, the main one first."""
    record, target = places.record_of(tree.top), places.target_of(tree.top, others)
    failure = f"Cannot look into the worktree {tree.name}"
    # An unborn branch has zeros for a commit.
    ahead = (tree.head, *(f"^{head}" for head in [target.head] if head.strip("0")))
    count = ("rev-list", "--count", *ahead, "--")
    commits = int(Runner(target.top).say(*count, failure=failure)) if tree.head.strip("0") else 0
    if not os.path.lexists(tree.top):
        return Progress(tree, target, commits, missing=True)
    lines = Runner.reading(tree.top, consent).names(*_STATUS, failure=failure)
    ignored = (n for n, time in ignored_in(tree.top).items() if record.given.get(n) != time)
    merging = is_merging(tree.top)
    open_ = (
        line[3:]
        for line in lines
        if (merging or line[:2] in _UNMERGED) and _has_markers(tree.top / line[3:])
    )
    changed = tuple(line[3:] for line in lines)
    nested = tuple(_unpushed_in(tree.top))
    return Progress(tree, target, commits, changed, tuple(ignored), tuple(open_), nested)


def progress_at(top: Path, consent: Consent, main: Path | None = None) -> Progress | None:
    """None if that is no worktree. One whose folder is gone needs its `main` checkout named."""
    found = places.checkouts(main or top)
    tree = next((each for each in found[1:] if each.top == top), None)
    return tree and progress_of(tree, found, consent)


def ignored_in(top: Path, copied: Sequence[str] = ()) -> dict[str, int]:
    """With the time of each. A folder that is ignored as a whole is one entry.

    An edit inside it leaves its time alone, so the files that were copied there are entries too.
    """
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    listed, found = Runner(top, INERT, only_reads=True).names(*listing), {}
    for name in (*listed, *copied, *places.record_of(top).given):
        with suppress(OSError):
            found[name] = (top / name).lstat().st_mtime_ns
    return found


def _unpushed_in(top: Path) -> Iterator[str]:
    """A merge brings over only the id of such a commit, and the commit goes with the worktree."""
    runner = Runner(top, INERT, only_reads=True)
    staged = runner.names("ls-files", "-z", "--stage")
    names = [line.partition("\t")[2] for line in staged if line.startswith("160000 ")]
    others = runner.names("ls-files", "-z", "--others", "--exclude-standard")
    names += (name.removesuffix("/") for name in others if name.endswith("/"))
    for name in dict.fromkeys(names):
        if not (folder := top / name).is_symlink() and (folder / ".git").exists():
            if runner._replace(cwd=folder).say(*_UNPUSHED):
                yield name
            yield from (f"{name}/{inner}" for inner in _unpushed_in(folder))


def is_merging(top: Path) -> bool:
    return (git.own_folder(top) / "MERGE_HEAD").exists()


def _has_markers(file: Path) -> bool:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return any(map(_MARKER.match, opened))
    return False
