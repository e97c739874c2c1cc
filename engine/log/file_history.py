"""What past changes did to files, whatever has become of those files since."""

import asyncio
import difflib
from collections.abc import Iterable, Sequence
from itertools import islice

from engine.errors import TillerError
from engine.log.snapshots import diffs, records, undo
from engine.log.snapshots.disk import Version
from engine.log.snapshots.git import Git
from engine.log.snapshots.store import Change, FileStore
from engine.protocol.entries import FilesSaved
from engine.protocol.loop import FileDiff

_LARGEST_FILE = 200_000
_MOST_LINES = 2000

_Versions = dict[str, tuple[Version | None, Version | None]]


def changes_from(entries: Iterable[FilesSaved]) -> list[Change]:
    changes: dict[str, Change] = {}
    for saved in entries:
        if saved.moment == "before":
            changes[saved.change] = Change(saved.snapshot, None)
        elif saved.change in changes:
            changes[saved.change] = Change(changes[saved.change].before, saved.snapshot)
    return list(changes.values())


class FileHistory(FileStore):
    """A change that was cut short by a kill has no end to compare, and is left out."""

    async def changed_paths(self, changes: Sequence[Change]) -> list[str]:
        async with self._open(TillerError, "Cannot compare the files") as git:
            return list(await _net_effect(git, changes))

    async def diffs(self, changes: Sequence[Change]) -> list[FileDiff]:
        async with self._open(TillerError, "Cannot compare the files") as git:
            shown = dict(islice((await _net_effect(git, changes)).items(), diffs.MOST_FILES))
            versions = (version for pair in shown.values() for version in pair if version)
            contents = await records.contents(git, versions)

        def describe() -> list[FileDiff]:
            return [
                _diff(self._label(path), *(contents[v.oid] if v else None for v in pair))
                for path, pair in shown.items()
            ]

        return await asyncio.to_thread(describe)


async def _net_effect(git: Git, changes: Sequence[Change]) -> _Versions:
    pairs = [(before, after) for before, after in changes if after]
    snapshots = await records.load(git, [id for pair in pairs for id in pair]) if pairs else {}
    net: _Versions = {}
    for before, after in pairs:
        found = await undo._compare(git, snapshots[before], snapshots[after])
        for path, (old, new) in found.items():
            net[path] = (net[path][0] if path in net else old, new)
    return {path: (old, new) for path, (old, new) in sorted(net.items()) if old != new}


def _diff(path: str, old: bytes | None, new: bytes | None) -> FileDiff:
    sides = (old or b"", new or b"")
    if any(len(side) > _LARGEST_FILE or b"\0" in side for side in sides):
        return FileDiff(path, f"{path} is binary, or too large to compare\n")
    before, after = (side.decode(errors="replace").splitlines() for side in sides)
    names = (
        "/dev/null" if old is None else f"a/{path}",
        "/dev/null" if new is None else f"b/{path}",
    )
    lines = difflib.unified_diff(before, after, *names, lineterm="")
    text = "".join(f"{line}\n" for line in islice(lines, _MOST_LINES))
    return FileDiff(path, text + ("\\ The rest is not shown\n" if next(lines, None) else ""))
