"""From the changes of some spans to what undoing them means for each path."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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
# So could one that stands out from the run, as a source file does while a build writes objects.
_FEWEST_ALIKE = 10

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
            undo.obstacle = None if _only_access_differs(undo.target, undo.now) else NOT_KEPT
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
    late = {change for id, made in by_span.items() for change in _late(spans[id], made)}
    for change in changes:
        undo = undos.setdefault(change.path, Undo(change.old, change.old))
        undo.found(change.old)
        doubt = _BY_CLAIM.get(change.claim, MEANWHILE if change in late else None)
        undo.doubt = undo.doubt or doubt
        undo.become(change.new)
    return undos


def _late(span: Span, changes: list[Change]) -> Iterator[Change]:
    """Those that came too late to be the span's own for sure."""
    end_of_run, alike = _end_of_run(span, changes), Counter(map(_kind, changes))
    made_or_removed = {change.path for change in changes if not (change.old and change.new)}
    named = (span.named & made_or_removed).union(*_compressed(changes))
    for change in changes:
        latest = span.ended or math.inf
        if change.claim != Claim.NAMED and named.isdisjoint(lineage(change.path)):
            usual = parent(change.path) in made_or_removed or alike[_kind(change)] >= _FEWEST_ALIKE
            latest = min(latest, end_of_run if usual else span.began + LONGEST_PAUSE)
        if change.moment > latest and not _is_plain_folder(change.new):
            yield change


def _compressed(changes: list[Change]) -> Iterator[tuple[bytes, bytes]]:
    """Pairs such as `a` and `a.gz`, of which one took the other's place and its time."""
    by_path = {change.path: change for change in changes}
    for packed in changes:
        if (plain := by_path.get(os.path.splitext(packed.path)[0])) and plain is not packed:
            for gone, made in ((plain, packed), (packed, plain)):
                if gone.old and not gone.new and made.new and made.new.mtime == gone.old.mtime:
                    yield gone.path, made.path


def _kind(change: Change) -> tuple[bytes, bool, bool]:
    return os.path.splitext(change.path)[1], not change.old, not change.new


def _is_plain_folder(new: Version | None) -> bool:
    """A folder's time follows its entries, unless it was moved or given another mode."""
    return bool(new and new.is_folder and new.ctime == new.mtime)


def _end_of_run(span: Span, changes: list[Change]) -> int:
    end = span.began
    for moment in sorted(change.moment for change in changes):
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
            with suppress(OSError):  # What cannot be seen counts as unchanged.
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


def _only_access_differs(one: Version | None, other: Version | None) -> bool:
    if not (one and other) or one.is_folder != other.is_folder:
        return False
    return one.inode == other.inode if one.is_folder else one.stamp == other.stamp


def _is_needed(undo: Undo) -> bool:
    return bool(undo.source or undo.moved) or not same(undo.target, undo.now)
