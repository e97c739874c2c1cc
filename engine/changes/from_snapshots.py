"""The files that some calls changed, from how they were before those calls to how they are now."""

import asyncio
from collections.abc import Sequence

from engine.changes.listing import (
    MAX_FILE_BYTES,
    TOO_LARGE,
    Listing,
    Pair,
    Side,
    Sides,
    glance,
    on_disk,
)
from engine.snapshots.history import FileHistory, Recorded
from engine.snapshots.versions import Version
from engine.text import plural

_NOT_KEPT = "Its earlier version was not kept: it was too large, ignored or unreadable."


async def list_changes(
    history: FileHistory, changes: Sequence[Recorded], scope: str, title: str
) -> Listing:
    listing, source = Listing(scope, title), _Saved(history)
    if not changes:
        return listing
    net, unrecorded = await history.net_changes(changes)

    def pairs() -> list[Pair]:
        found = [Pair(source, name, path, _side(old), glance(path)) for name, path, old, _ in net]
        gone = {pair.old.id: pair for pair in found if pair.old and not pair.new}
        moved = set()
        for pair, (*_, new) in zip(found, net, strict=True):
            came = not pair.old and pair.new and new and new.size and new.oid
            if came and (origin := gone.pop(came.hex(), None)):
                pair.old, pair.old_name, pair.old_path = origin.old, origin.name, origin.path
                moved.add(origin.path)
        return [pair for pair in found if (pair.old or pair.new) and pair.path not in moved]

    listing.fill(await asyncio.to_thread(pairs))
    if unrecorded:
        calls = plural(unrecorded, "call")
        listing.notes.append(
            f"What {calls} changed is left out: it was not recorded, or is pruned."
        )
    return listing


def _side(version: Version | None) -> Side | None:
    if not version or version.is_folder:
        return None
    if not version.oid:
        return Side(version.mode, f"{version.size}-{version.mtime}", problem=_NOT_KEPT)
    return Side(
        version.mode, version.oid.hex(), problem=TOO_LARGE * (version.size > MAX_FILE_BYTES)
    )


class _Saved:
    def __init__(self, history: FileHistory) -> None:
        self._history = history

    async def read(self, pairs: Sequence[Pair], *, to_write: bool = False) -> list[Sides]:
        kept = (pair.old.id for pair in pairs if pair.old and not pair.old.problem)
        copies = await self._history.copies([bytes.fromhex(id) for id in kept])

        def filled(side: Side | None) -> Side | None:
            if not side or side.problem:
                return side
            if (data := copies.get(bytes.fromhex(side.id))) is None:
                return side._replace(problem="Its saved copy is missing or damaged.")
            return side._replace(data=data)

        return await asyncio.to_thread(lambda: [(filled(p.old), on_disk(p.path)) for p in pairs])
