"""Snapshots that 0.1.0 stored become spans, when a rewind first needs them.

Its store is a bare git repository. A snapshot is a commit under `refs/snapshots/`, whose message
is JSON: the tree of the whole folder or null, the paths that were left out, and single files.
"""

import json
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from engine import paths
from engine.snapshots import git
from engine.snapshots.folder import Folder
from engine.snapshots.store import Change, Claim, Span, store_name
from engine.snapshots.versions import FOLLOWED, Version, lineage, parent, status_of

_ID = re.compile(r"\d+-[0-9a-f]+")
_Blob = tuple[str, str]  # git's mode and id


class _Snapshot(NamedTuple):
    whole: bool
    left_out: frozenset[bytes]
    files: dict[bytes, _Blob | None]

    def saw(self, path: bytes) -> bool:
        return self.left_out.isdisjoint(lineage(path)) if self.whole else path in self.files


def old_stores_dir() -> Path:
    return paths.data_dir() / "snapshots"


def is_old(id: str) -> bool:
    return bool(_ID.fullmatch(id))


def taken_at(id: str) -> int:
    return int(id.partition("-")[0]) * 1_000_000


def upgrade(folder: Folder, session: str, before_id: str, after_id: str | None) -> None:
    """Does nothing if they have been pruned. Without an end, the folder as it is stands in."""
    old_store, store = old_stores_dir() / store_name(folder.root), folder.store
    before = _load(old_store, folder.root, before_id)
    after = _load(old_store, folder.root, after_id) if after_id else None
    if not before or (after_id and not after):
        return
    after = after or _as_it_is(folder, before)
    differences = {
        path: (before.files.get(path), after.files.get(path))
        for path in sorted(before.files.keys() | after.files.keys())
        if before.saw(path) and after.saw(path) and before.files.get(path) != after.files.get(path)
    }
    sizes: dict[bytes | None, int] = {}

    def take(source: IO[bytes], size: int) -> bytes | None:
        sizes[oid := store.contents.add_from(source, size)] = size
        store.contents.commit()
        return oid

    claim = Claim.NAMED if after_id else Claim.CUT_SHORT
    wanted = {bytes.fromhex(blob[1]) for pair in differences.values() for blob in pair if blob}
    with store.transaction():
        list(git.fetch(old_store, wanted, take))
        found = [
            (path, _version(path, old, sizes), _version(path, new, sizes))
            for path, (old, new) in differences.items()
        ]
        found += _folders(folder.root, before, found)
        unkept = Version(stat.S_IFREG, 0, 0, 0, 0, 0, 0, None)
        vanished = (p for p in before.left_out - after.left_out if not os.path.lexists(p))
        found += ((path, unkept, None) for path in vanished)
        began = taken_at(before_id)
        store.add_span(Span(before_id, session, "", began, time.time_ns(), before.whole))
        store.add_changes(Change(before_id, *each, claim) for each in found)


def _load(old_store: Path, root: bytes, id: str) -> _Snapshot | None:
    commit = git.ask(old_store, "cat-file", "commit", f"refs/snapshots/{id}")
    if not commit:
        return None
    tree, left_out, single = json.loads(commit.partition(b"\n\n")[2])

    def locate(name: str | bytes) -> bytes:
        return os.path.join(root, os.fsencode(name))

    files = {locate(name): blob and tuple(blob) for name, blob in single.items()}
    if tree:
        if (listing := git.ask(old_store, "ls-tree", "-rz", tree)) is None:
            return None
        for line in listing.split(b"\0")[:-1]:
            description, _, name = line.partition(b"\t")
            files[locate(name)] = tuple(description.decode().split()[::2])
    return _Snapshot(bool(tree), frozenset(map(locate, left_out)), files)


def _as_it_is(folder: Folder, before: _Snapshot) -> _Snapshot:
    folder.look(() if before.whole else before.files, whole=before.whole)
    known = folder.store.known_with(lambda version: version.oid != FOLLOWED)
    files: dict[bytes, _Blob | None] = dict.fromkeys(before.files)
    for path, version in known.items():
        if version.oid and (path in files or folder.root in lineage(path)):
            mode = "120000" if version.is_link else "100755" if version.mode & 0o100 else "100644"
            files[path] = (mode, version.oid.hex())
    return _Snapshot(before.whole, frozenset(p for p, v in known.items() if not v.kept), files)


def _version(path: bytes, blob: _Blob | None, sizes: dict[bytes | None, int]) -> Version | None:
    """Only the exec bit was stored, so the rest is taken from the file that is there now."""
    if not blob:
        return None
    oid, status = bytes.fromhex(blob[1]), status_of(path)
    plain = Version(stat.S_IFREG | 0o644, os.getuid(), os.getgid(), 0, 0, 0, 0, None)
    like = Version.of(status, None) if status and not stat.S_ISDIR(status.st_mode) else plain
    mode = like.mode if stat.S_ISREG(like.mode) else plain.mode
    if blob[0] == "120000":
        mode = like.mode if like.is_link else stat.S_IFLNK | 0o777
    elif bool(mode & 0o100) != (blob[0] == "100755"):
        mode = mode & ~0o111 if mode & 0o100 else mode | (mode & 0o444) >> 2
    size = sizes.get(oid, like.size)
    return like._replace(mode=mode, size=size, mtime=like.mtime * (size == like.size), oid=oid)


def _folders(
    root: bytes, before: _Snapshot, found: list[tuple[bytes, Version | None, Version | None]]
) -> Iterator[tuple[bytes, Version | None, Version | None]]:
    """Folders were not stored. Those around new files go too, if that leaves them empty."""
    had_files = {up for path, blob in before.files.items() if blob for up in lineage(parent(path))}
    around = {up for path, old, _ in found if not old for up in lineage(parent(path))}
    listed = {path for path, _, _ in found}
    for folder in around - had_files - listed:
        if root in lineage(parent(folder)) and (status := status_of(folder)):
            yield folder, None, Version.of(status, FOLLOWED)
