"""From the changes of some spans to what undoing them means for each path."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from engine.snapshots.folder import Folder
from engine.snapshots.sparing import predates, spare_last_copies
from engine.snapshots.store import Change, Claim, Span
from engine.snapshots.undo import NOT_KEPT, Undo
from engine.snapshots.versions import FOLLOWED, Version, lineage, parent, same, status_of

# Nothing tells who wrote a file. A command gets the credit for an unbroken run of changes from its
# start; one that comes after a pause this long, in nanoseconds, could as well be the user's.
LONGEST_PAUSE = 1_000_000_000

MEANWHILE = "by a slow command, or by you"
_BY_CLAIM = {
    Claim.SHARED: "by this session, or by another",
    Claim.CUT_SHORT: "by a call that was killed, or by you",
}


@dataclass
class Plan:
    undos: dict[bytes, Undo] = field(default_factory=dict)  # by path, in order
    unrecorded: int = 0  # spans that were pruned, or not seen whole
    commands: bool = False
    git_changed: bool = False


def net_effect(changes: Sequence[Change]) -> dict[bytes, tuple[Version | None, Version | None]]:
    net: dict[bytes, tuple[Version | None, Version | None]] = {}
    for change in changes:
        net[change.path] = (net.get(change.path, (change.old,))[0], change.new)
    return {path: pair for path, pair in sorted(net.items()) if not same(*pair)}


def work_out(folder: Folder, ids: Sequence[str]) -> Plan:
    store = folder.store
    spans = {id: span for id in ids if (span := store.span(id))}
    changes = store.changes(spans)
    by_span = defaultdict(list)
    for change in changes:
        by_span[change.span].append(change)
    undos = _follow(changes, spans, by_span)
    _compare_with_disk(folder, undos)
    _find_moves(undos, changes, spans)
    _see_into_folders(undos, changes, spans)
    undos = {path: undo for path, undo in sorted(undos.items()) if _is_needed(undo)}
    for undo in undos.values():
        lost = undo.target and not (undo.target.kept or undo.source)
        if lost or (undo.now and not (undo.now.kept or undo.moved)):
            undo.obstacle = None if _same_folder(undo.target, undo.now) else NOT_KEPT
    commands = [(span, by_span[id]) for id, span in spans.items() if span.whole]
    spare_last_copies(store, undos, changes, commands)
    return Plan(
        undos,
        unrecorded=len(ids) - sum(not span.partial for span in spans.values()),
        commands=bool(commands),
        git_changed=any(span.git_changed for span in spans.values()),
    )


def _follow(
    changes: list[Change], spans: dict[str, Span], by_span: dict[str, list[Change]]
) -> dict[bytes, Undo]:
    undos: dict[bytes, Undo] = {}
    sure_until = {id: _end_of_run(spans[id], made) for id, made in by_span.items()}
    for span, path, old, new, claim in changes:
        undo = undos.setdefault(path, Undo(old, old))
        undo.found(old)
        ended = spans[span].ended
        latest = ended if claim == Claim.NAMED else min(sure_until[span], ended or sure_until[span])
        if doubt := _BY_CLAIM.get(claim):
            undo.doubt = undo.doubt or doubt
        elif new and latest and new.ctime > latest and not _is_plain_folder(new):
            undo.doubt = undo.doubt or MEANWHILE
        undo.become(new)
    return undos


def _is_plain_folder(new: Version) -> bool:
    """A folder's time follows its entries, unless it was moved or given another mode."""
    return new.is_folder and new.ctime == new.mtime


def _end_of_run(span: Span, changes: list[Change]) -> int:
    end = span.began
    for moment in sorted(change.new.ctime for change in changes if change.new):
        if end < moment <= end + LONGEST_PAUSE:
            end = moment
    return end


def _compare_with_disk(folder: Folder, undos: dict[bytes, Undo]) -> None:
    """What a restore might remove is saved now. Bulk that was never kept is only looked at."""
    saved = {p for p, undo in undos.items() if any(v and v.kept for v in (undo.target, undo.now))}
    folder.look(saved, whole=False)
    for path, undo in undos.items():
        if path in saved:
            undo.found(known.version if (known := folder.store.known(path)) else None)
        else:
            undo.found(Version.of(status, None) if (status := status_of(path)) else None)


def _find_moves(undos: dict[bytes, Undo], changes: list[Change], spans: dict[str, Span]) -> None:
    """A number that is free again goes to the next new file, so an inode alone proves nothing."""
    arrived_whole = {
        change.new.inode
        for change in changes
        if change.new and change.new.is_folder and predates(change.new, spans[change.span])
    }
    displaced = {
        undo.now.inode: path
        for path, undo in undos.items()
        if undo.now and not (undo.target and undo.target.inode == undo.now.inode)
    }
    carried = set()  # pairs of folders that an entry has moved between
    # Entries vouch for the folder around them, and then folders for those inside them.
    for path in (*sorted(undos, reverse=True), *sorted(undos)):
        undo = undos[path]
        if not (undo.target and (source := displaced.get(undo.target.inode))):
            continue
        target, now, above = undo.target, undos[source].now, undos.get(parent(path))
        assert now
        if target.is_folder:
            vouched = (path, source) in carried or bool(above and above.source == parent(source))
            untouched = target.inode in arrived_whole or target.mtime == now.mtime != now.ctime
            moved = now.is_folder and (vouched or untouched)
        else:
            moved = target.stamp == now.stamp and same(target, now._replace(mode=target.mode))
        if moved:
            undo.source, undos[source].moved = source, True
            del displaced[target.inode]
            carried.add((parent(path), parent(source)))


def _see_into_folders(
    undos: dict[bytes, Undo], changes: list[Change], spans: dict[str, Span]
) -> None:
    """Some folders that are not followed hold nothing unknown all the same."""
    first = {change.path: change for change in reversed(changes)}
    revealed = set()
    for path, undo in undos.items():
        if undo.target and undo.target.is_folder and not undo.target.kept:
            if undo.source:
                revealed.add(undo.source)
            elif not spans[first[path].span].whole:  # A restore only removes an empty one.
                undo.target = undo.target._replace(oid=FOLLOWED)
        if undo.now and undo.now.is_folder and not (undo.now.kept or undo.target or undo.moved):
            with suppress(OSError):
                if all(path + b"/" + name in undos for name in os.listdir(path)):
                    undo.now = undo.now._replace(oid=FOLLOWED)
    # What a move has only brought into view is not new, and goes back inside its folder.
    for path in list(undos) if revealed else ():
        folder = next((up for up in lineage(parent(path)) if up in revealed), None)
        if folder and first[path].span == first[folder].span and not undos[path].moved:
            del undos[path]


def _same_folder(one: Version | None, other: Version | None) -> bool:
    return bool(one and other and one.is_folder and other.is_folder and one.inode == other.inode)


def _is_needed(undo: Undo) -> bool:
    return bool(undo.source or undo.moved) or not same(undo.target, undo.now)
