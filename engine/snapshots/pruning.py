"""Keeping the stores of all folders within an age and a size, and forgetting deleted sessions."""

import contextlib
import os
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from engine.paths import locked
from engine.snapshots import git, upgrading
from engine.snapshots.holders import entry_lock, holders
from engine.snapshots.repository import return_packs
from engine.snapshots.store import Store, stores_dir

DAY = 24 * 60 * 60
LONGEST_KEPT = 30 * DAY
MOST_BYTES = 5_000_000_000


def is_due() -> bool:
    """True once a day."""
    stamp = stores_dir() / "pruned"
    if stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < DAY:
        return False
    stamp.touch(0o600)
    return True


def prune() -> None:
    """A session's snapshots go together, and never while it is open."""
    cutoff = time.time() - LONGEST_KEPT
    used = sorted(each for place in _stores() for each in _last_uses(place))
    for place in {place for when, place, _ in used if when <= cutoff}:
        _try_to_forget(place, [id for when, at, id in used if at == place and when <= cutoff])
    sizes = {place: _prunable_bytes(place) for place in _stores()}
    # A store's copy of its folder can be made again, so those go before any session's snapshots.
    caches = [(0.0, place, "") for place in sorted(sizes, key=sizes.__getitem__, reverse=True)]
    for _, place, session in caches + used:
        if place in sizes and sum(sizes.values()) > MOST_BYTES:
            _try_to_forget(place, [session])
            sizes[place] = _prunable_bytes(place)
    _prune_old_stores(cutoff)


def _try_to_forget(place: Path, sessions: Collection[str]) -> None:
    with contextlib.suppress(OSError, sqlite3.Error):  # A damaged store must not stop the rest.
        _forget(place, sessions)


def forget(sessions: Collection[str], changes: Collection[str]) -> None:
    """Removes what no other needs of all that was saved for these sessions, and for these changes.

    A change is named by its span's id, or by the ids of the snapshots that 0.1.0 took.
    """
    for place in _stores():
        with contextlib.closing(Store(place)) as store:
            recorded = store.sessions().keys()
            spans = [id for id in changes if store.span(id)]
        if spans or not recorded or not recorded.isdisjoint(sessions):
            _forget(place, sessions, spans, even_if_held=True)
    for place in upgrading.old_stores_dir().glob("*/refs/snapshots"):
        if refs := [ref for ref in place.iterdir() if ref.name in changes]:
            _drop_refs(place.parent.parent, refs)


def _stores() -> list[Path]:
    return [each.parent for each in stores_dir().glob("*/store.db")]


def _last_uses(place: Path) -> Iterator[tuple[float, Path, str]]:
    with contextlib.suppress(OSError, sqlite3.Error), contextlib.closing(Store(place)) as store:
        yield from ((when / 1e9, place, id) for id, when in store.sessions().items())
        yield (place / "holders").stat().st_mtime, place, ""  # when it was last opened or closed


def _forget(
    place: Path,
    sessions: Collection[str],
    spans: Collection[str] = (),
    *,
    even_if_held: bool = False,
) -> None:
    with locked(entry_lock(place)):
        if not place.exists():
            return
        living = holders(place)
        held = () if even_if_held else {id for ids in living.values() for id in ids}
        with contextlib.closing(Store(place)) as store:
            with store.transaction():
                dropped = store.drop(set(sessions).difference(held), spans)
                # The folder's own files are only a cache, unless a span is yet to be closed.
                unneeded = not living and not store.open_spans()
                if unneeded:
                    store.db.execute("DELETE FROM known")
                    return_packs(place)
                store.discard()
            if unneeded and not store.sessions():
                shutil.rmtree(place)
            elif dropped or unneeded:
                store.db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


def _prune_old_stores(cutoff: float) -> None:
    for place in upgrading.old_stores_dir().glob("*/refs/snapshots"):
        if holders(stores_dir() / place.parent.parent.name):
            continue  # An open session may have yet to upgrade them.
        refs = [ref for ref in place.iterdir() if upgrading.is_old(ref.name)]
        if all(upgrading.taken_at(ref.name) / 1e9 < cutoff for ref in refs):
            _drop_refs(place.parent.parent, refs)


def _drop_refs(old_store: Path, refs: list[Path]) -> None:
    for ref in refs:
        ref.unlink()
    if any((old_store / "refs/snapshots").iterdir()):
        (old_store / "index").unlink(missing_ok=True)
        git.ask(old_store, "prune", "--expire=now")
    else:
        shutil.rmtree(old_store)


def _prunable_bytes(place: Path) -> int:
    """Neither a pack that the user's repository still has, nor the copy of a folder in use."""
    total = 0
    if holders(place):
        with contextlib.suppress(OSError, sqlite3.Error), contextlib.closing(Store(place)) as store:
            total -= sum(size for _, size in store.spent().values())
    for folder, _, names in os.walk(place):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(os.path.join(folder, name))
                total += status.st_blocks * 512 * (status.st_nlink == 1)
    return max(total, 0)
