"""Keeping a restore from removing the last copy of something that the user had."""

import os
from collections.abc import Iterator
from itertools import groupby

from engine.snapshots.store import Change, Span, Store
from engine.snapshots.undo import NOT_KEPT, Undo
from engine.snapshots.versions import Version, parent, printable, status_of

LAST_COPY = "the last copy of something that was there before"
FROM_ELSEWHERE = "came from elsewhere, and may be the only copy"
_CLOCK_LAG = 20_000_000  # nanoseconds, of the times that the kernel gives files


def spare_last_copies(
    store: Store,
    undos: dict[bytes, Undo],
    changes: list[Change],
    commands: list[tuple[Span, list[Change]]],
) -> None:
    _keep_arrivals(store, undos, commands)
    for _, made in commands:
        _keep_remains(undos, made)
    _keep_moves_whole(undos)
    _ask_about_others_work(store, undos, changes)


def only_copy_of(path: bytes) -> str:
    return f"may be the only copy of {printable(os.path.basename(path))}"


def predates(version: Version, span: Span) -> bool:
    return version.mtime < min(span.began - _CLOCK_LAG, version.ctime)


def _keep_arrivals(
    store: Store, undos: dict[bytes, Undo], commands: list[tuple[Span, list[Change]]]
) -> None:
    """A file that is older than the command which brought it here was somewhere else before."""
    arrivals = set()
    for span, changes in commands:
        # What `mv` and `gzip` make takes the time of what they remove.
        before = [change.old for change in changes if change.old]
        times, contents = {old.mtime for old in before}, {old.oid for old in before}
        for new in (change.new for change in changes):
            if new and predates(new, span) and new.mtime not in times and new.oid not in contents:
                arrivals.add(new.oid)
    for undo in _last_copies(store, undos, arrivals):
        undo.obstacle = FROM_ELSEWHERE


def _ask_about_others_work(store: Store, undos: dict[bytes, Undo], changes: list[Change]) -> None:
    """What the calls found and did not write can end up under any name, by moves and copies."""
    found, written = set[bytes | None](), set[bytes | None]()
    for _, together in groupby(changes, lambda change: change.span):
        made = list(together)
        found |= {change.old.oid for change in made if change.old} - written
        written |= {change.new.oid for change in made if change.new}
    while unasked := [undo for undo in _last_copies(store, undos, found) if not undo.doubt]:
        for undo in unasked:
            undo.doubt = LAST_COPY
        _keep_moves_whole(undos)


def _last_copies(store: Store, undos: dict[bytes, Undo], oids: set[bytes | None]) -> list[Undo]:
    """Those that would remove one of these contents from the disk, if only the sure were done."""
    sure = (each for each in undos.values() if each.obstacle or not each.doubt)
    staying = {v.oid for undo in sure if (v := undo.now if undo.obstacle else undo.target)}
    doomed = [
        (undo, undo.now.oid)
        for undo in undos.values()
        if undo.now and undo.now.oid and undo.now.size and not undo.obstacle
        if undo.now.oid in oids and undo.now.oid not in staying
    ]
    wanted = {oid for _, oid in doomed}
    copies = store.known_with(lambda version: version.oid in wanted) if wanted else {}
    elsewhere = {v.oid for path, v in copies.items() if path not in undos and status_of(path)}
    return [undo for undo, oid in doomed if oid not in elsewhere]


def _keep_remains(undos: dict[bytes, Undo], changes: list[Change]) -> None:
    """If what a command removed does not come back, what it wrote may be all that is left."""
    removed = [c.path for c in changes if c.old and not c.new and c.path in undos]
    unsure = [p for p in removed if undos[p].target and (undos[p].obstacle or undos[p].doubt)]
    if not unsure:
        return
    gone = next((path for path in unsure if undos[path].obstacle == NOT_KEPT), None)
    reason = only_copy_of(gone or unsure[0])
    any_file = any(_is_file(undos[path].target) for path in unsure)
    for undo in _files_written(undos, changes):
        if gone and not undo.target:
            undo.obstacle = undo.obstacle or reason
        elif not undo.target or any_file:
            undo.doubt = undo.doubt or reason


def _is_file(version: Version | None) -> bool:
    return bool(version and not version.is_folder)


def _files_written(undos: dict[bytes, Undo], changes: list[Change]) -> Iterator[Undo]:
    for change in changes:
        undo = undos.get(change.path)
        if change.new and undo and _is_file(undo.now) and not undo.moved:
            yield undo


def _keep_moves_whole(undos: dict[bytes, Undo]) -> None:
    """Both ends of a move, and all that it carried, go back together or not at all."""
    ends = {undo.source: undo for undo in undos.values() if undo.source}
    for source, undo in sorted(ends.items()):
        related = [undo, undos[source], *filter(None, [ends.get(parent(source))])]
        doubt = next((each.doubt for each in related if each.doubt), None)
        obstacle = next((each.obstacle for each in related if each.obstacle), None)
        for each in related[:2]:
            each.doubt, each.obstacle = doubt, obstacle
