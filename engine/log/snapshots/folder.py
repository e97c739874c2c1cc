"""Capturing a whole folder: which files count, the limits, and the tree that holds them."""

import asyncio
import contextlib
import os
import stat
from pathlib import Path

from engine import paths
from engine.errors import TillerError
from engine.git import exclude_file
from engine.log.snapshots.git import Git, GitFailed, join_paths, split_paths, stores_dir
from engine.log.snapshots.records import Snapshot

MOST_FILES = 50_000
MOST_BYTES = 500_000_000
LARGEST_FILE = 10_000_000
LONGEST_WALK = 5  # seconds


class TooLarge(TillerError):
    """The text completes "the folder ..."."""


async def capture(git: Git, root: Path) -> Snapshot:
    if root == Path(root.anchor) or str(root) == os.path.realpath(os.path.expanduser("~")):
        raise TooLarge("is your home folder or the root")
    async with git.lock("index"):
        try:
            async with asyncio.timeout(LONGEST_WALK):
                found, ignored = await _walk(git, root)
        except TimeoutError:
            raise TooLarge(f"takes more than {LONGEST_WALK} seconds to list") from None
        kept, unkept = await asyncio.to_thread(_within_limits, root, found)
        # A git that was killed leaves this behind, and ours is the only one running.
        (git.folder / "index.lock").unlink(missing_ok=True)
        try:
            tree = await _write_tree(git, root, kept)
        except GitFailed:
            # The index only saves reading unchanged files again, so a damaged one can go.
            (git.folder / "index").unlink(missing_ok=True)
            tree = await _write_tree(git, root, kept)
    return Snapshot(tree, ignored + unkept)


async def _walk(git: Git, root: Path) -> tuple[list[str], list[str]]:
    """The files that are not ignored, and the files and folders that are."""
    found: list[str] = []
    ignored: list[str] = []
    pending = [""]
    while pending:
        prefix = pending.pop()
        lines = await _status(git, root / prefix)
        pending += await asyncio.to_thread(_sort_lines, lines, prefix, found, ignored)
    return found, ignored


def _sort_lines(lines: list[str], prefix: str, found: list[str], ignored: list[str]) -> list[str]:
    """Returns the nested repositories, which git names but does not enter."""
    nested = []
    for line in lines:
        path = prefix + line[3:]
        if line.startswith("!!"):
            ignored.append(path.rstrip("/"))
        elif path.endswith("/"):
            nested.append(path)
        else:
            found.append(path)
    return nested


async def _status(git: Git, folder: Path) -> list[str]:
    """Lines of `git status` against an empty index, with paths relative to the folder."""
    top = next(
        (each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), folder
    )
    if top != folder:
        inside = f"{folder.relative_to(top)}/"
        lines = await _status_from(git, top, inside)
        # One line for the folder itself means that the repository around it ignores all of it.
        if lines and len(lines[0]) > len(inside) + 3:
            return [line[:3] + line[3 + len(inside) :] for line in lines]
    return await _status_from(git, folder, ".")


async def _status_from(git: Git, top: Path, inside: str) -> list[str]:
    excluded = b""
    with contextlib.suppress(OSError):
        excluded = exclude_file(top).read_bytes()
    (git.folder / "info" / "exclude").write_bytes(excluded)
    options = ("--porcelain", "-z", "--untracked-files=all", "--ignored=matching")
    output, warnings = await git.run_warned(
        "--literal-pathspecs", "status", *options, "--", inside, work_tree=top, index="none"
    )
    lines = split_paths(output)
    if b"could not open directory" in warnings:
        lines += await asyncio.to_thread(_closed_folders, top, inside, set(lines))
    return lines


def _closed_folders(top: Path, inside: str, lines: set[str]) -> list[str]:
    """Git passes over them, so their files would count as deleted. They are listed as ignored."""
    errors: list[OSError] = []
    for folder, children, _ in os.walk(top / inside, onerror=errors.append):
        names = {
            child: Path(folder, child).relative_to(top) for child in children if child != ".git"
        }
        children[:] = (c for c, name in names.items() if not {f"!! {name}/", f"?? {name}/"} & lines)
    return [f"!! {Path(error.filename).relative_to(top)}/" for error in errors]


def _within_limits(root: Path, found: list[str]) -> tuple[list[str], list[str]]:
    """The files to keep, and those that are too large or unreadable."""
    ours = (paths.sessions_dir(), paths.cache_dir(), stores_dir(), paths.data_dir())
    inside = [each.resolve() for each in ours if root in each.resolve().parents]
    own_prefixes = tuple(f"{each.relative_to(root)}/" for each in inside)
    found = [name for name in found if not name.startswith(own_prefixes)]
    if len(found) > MOST_FILES:
        raise TooLarge(f"has more than {MOST_FILES:,} files that are not ignored")
    kept, unkept, total = [], [], 0
    for name in found:
        try:
            status = os.lstat(path := f"{root}/{name}")
        except OSError:
            unkept.append(name)
            continue
        readable = stat.S_ISLNK(status.st_mode) or os.access(path, os.R_OK)
        if readable and status.st_size <= LARGEST_FILE:
            kept.append(name)
            total += status.st_size
        else:
            unkept.append(name)
    if total > MOST_BYTES:
        raise TooLarge(f"has more than {MOST_BYTES // 1_000_000} MB of files that are not ignored")
    return kept, unkept


async def _write_tree(git: Git, root: Path, kept: list[str]) -> str:
    indexed = await git.run("ls-files", "-z")
    if stale := await asyncio.to_thread(lambda: [*set(split_paths(indexed)).difference(kept)]):
        await _update_index(git, root, stale, "--force-remove")
    await _update_index(git, root, kept, "--add", "--remove", "--replace")
    return (await git.run("write-tree")).decode().strip()


async def _update_index(git: Git, root: Path, names: list[str], *options: str) -> None:
    await git.run(
        "update-index", *options, "-z", "--stdin", input=join_paths(names), work_tree=root
    )
