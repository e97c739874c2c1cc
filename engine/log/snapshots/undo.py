"""From the snapshots around some changes to what undoing them means for each file."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from engine.log.snapshots import disk, records
from engine.log.snapshots.disk import Version
from engine.log.snapshots.git import Git, split_paths
from engine.log.snapshots.records import Snapshot

_Differences = dict[str, tuple[Version | None, Version | None]]


class Change(NamedTuple):
    """The snapshots around one tool call or restore."""

    before: str
    after: str | None  # None if Tiller was killed in between


@dataclass
class Undo:
    target: Version | None
    latest: Version | None  # as the last change left it, and in the end as it is now
    edited_by_user: bool = False

    def found(self, version: Version | None) -> None:
        self.edited_by_user |= version != self.latest
        self.latest = version


async def work_out(
    git: Git, root: Path, changes: Sequence[Change], folder_now: Callable[[], Awaitable[Snapshot]]
) -> dict[str, Undo]:
    """By path, leaving out the files that already are as they should be."""
    snapshots = await records.load(git, [id for change in changes for id in change if id])
    undos: dict[str, Undo] = {}
    for number, change in enumerate(changes):
        before = snapshots[change.before]
        if change.after:
            differences = await _compare(git, before, snapshots[change.after])
        else:
            later = [snapshots[each.before] for each in changes[number + 1 :]]
            differences = await _compare_unfinished(git, root, before, later, folder_now)
        for path, (old, new) in differences.items():
            undo = undos.setdefault(path, Undo(old, old))
            undo.found(old)
            undo.latest = new
            undo.edited_by_user |= change.after is None
    return await asyncio.to_thread(_still_needed, root, undos)


def _still_needed(root: Path, undos: dict[str, Undo]) -> dict[str, Undo]:
    for path, undo in undos.items():
        undo.found(disk.version_of(root / path))
    # Where the file system ignores case, a file renamed from `a` to `A` answers to both names.
    # Deleting `A` takes `a` with it, so `a` must be written again.
    doomed = {path.casefold() for path, undo in undos.items() if undo.latest and not undo.target}
    return {
        path: undo
        for path, undo in sorted(undos.items())
        if undo.latest != undo.target or (undo.target and path.casefold() in doomed)
    }


async def _compare(git: Git, before: Snapshot, after: Snapshot) -> _Differences:
    if before.tree and after.tree and before.tree != after.tree:
        output = await git.run("diff-tree", "-r", "-z", "--no-renames", before.tree, after.tree)
        return await asyncio.to_thread(_parse_differences, output, before, after)
    return {
        path: (version, after.files[path])
        for path, version in before.files.items()
        if after.files.get(path, version) != version
    }


def _parse_differences(output: bytes, before: Snapshot, after: Snapshot) -> _Differences:
    fields, differences = split_paths(output), {}
    for description, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_oid, new_oid, status = description[1:].split()
        old = None if status == "A" else Version(old_mode, old_oid)
        new = None if status == "D" else Version(new_mode, new_oid)
        if (old or before.saw(path)) and (new or after.saw(path)):
            differences[path] = (old, new)
    return differences


async def _compare_unfinished(
    git: Git,
    root: Path,
    before: Snapshot,
    later: list[Snapshot],
    folder_now: Callable[[], Awaitable[Snapshot]],
) -> _Differences:
    """With no snapshot of its end, a change is blamed for all until each file was next seen."""
    next_whole = next((each for each in later if each.tree), None)
    if before.tree:
        differences = await _compare(git, before, next_whole or await folder_now())
    else:
        now = await asyncio.to_thread(lambda: {p: disk.version_of(root / p) for p in before.files})
        differences = {path: (version, now[path]) for path, version in before.files.items()}
    for snapshot in reversed(
        later[: later.index(next_whole)] if before.tree and next_whole else later
    ):
        for path in differences.keys() & snapshot.files.keys():
            differences[path] = (differences[path][0], snapshot.files[path])
    return {path: (old, new) for path, (old, new) in differences.items() if old != new}
