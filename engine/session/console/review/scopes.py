"""The changes of each scope, and the answers to queries about them. All of it is for jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal, assert_never
from weakref import WeakKeyDictionary

from engine.changes import from_git, from_snapshots, reading
from engine.changes.checkout import Checkout, NoRepository
from engine.changes.comparing import Compared
from engine.changes.listing import COUNTED_AT_ONCE, Listing, Pair, on_disk, version_of
from engine.log.tree import Spot
from engine.protocol import queries as q
from engine.protocol.review import SCOPES, ChangedFile, Changes
from engine.protocol.views import CommandResult
from engine.session.history.rewind import read_tree
from engine.session.session import Session
from engine.session.step import Refused

# Reading one file must not cost a listing of them all.
_latest: WeakKeyDictionary[Session, Listing] = WeakKeyDictionary()


async def answer(
    session: Session, query: q.ChangesQuery | q.ComparisonQuery | q.FindChangeQuery
) -> object:
    match query:
        case q.ChangesQuery():
            listing = _latest[session] = await _list(session, query.scope, counted=query.counted)
            return await asyncio.to_thread(_described, listing, dict(session.state.review.seen))
        case q.ComparisonQuery():
            _, pair = await find(session, query.scope, query.path)
            [sides] = await pair.source.read([pair])
            return await asyncio.to_thread(lambda: Compared(pair.name, *sides).shown())
        case q.FindChangeQuery():
            return await reading.search(await _listed(session, query.scope), query.text)
        case _:
            assert_never(query)


def as_patch(session: Session, scope: str) -> Callable[[], Awaitable[CommandResult]]:
    async def work() -> CommandResult:
        text = await reading.patch(await _list(session, scope))
        return CommandResult("output", text) if text else CommandResult("notice", "No changes.")

    return work


async def find(session: Session, scope: str, path: str) -> tuple[Listing, Pair]:
    listing = await _listed(session, scope)
    if path not in listing.pairs:
        listing = _latest[session] = await _list(session, scope)
    if path not in listing.pairs:
        raise Refused(f"{listing.title}: {path} is not among the changed files.")
    return listing, listing.pairs[path]


async def _listed(session: Session, scope: str) -> Listing:
    if not (listing := _latest.get(session)) or listing.scope != scope:
        listing = _latest[session] = await _list(session, scope)
    return listing


async def _list(session: Session, scope: str, *, counted: bool = False) -> Listing:
    project, review = session.project, session.state.review
    scope = scope.strip().lower() if scope.strip().lower() in SCOPES else scope.strip()

    async def finished(listing: Listing) -> Listing:
        if earlier := _latest.get(session):
            listing.take_counts(earlier)
        if counted or len(listing.uncounted) <= COUNTED_AT_ONCE:
            await reading.count(listing)
        return listing

    if not scope:
        with suppress(NoRepository):
            return await _list(session, "tree", counted=counted)
        scope = "session"
    if scope == "session":
        changes = (await read_tree(session)).changes_since(Spot())
        return await finished(
            await from_snapshots.list_changes(project.files, changes, scope, "Session")
        )
    if scope == "turn":
        for ids in (review.uncounted, review.counted):
            title = "This turn" if session.running.turn and ids is review.uncounted else "Last turn"
            changes = [(id, None) for id in ids]
            listing = await from_snapshots.list_changes(project.files, changes, scope, title)
            if listing.pairs:
                break
        return await finished(listing)
    checkout = await Checkout.open(project.cwd, session.launch.environ, project.consent)
    return await finished(await from_git.list_changes(checkout, scope, counted=counted))


def _described(listing: Listing, seen: dict[str, tuple[str, ...]]) -> Changes:
    """Blocking. Only the files that were marked as seen are read."""

    def described(pair: Pair) -> ChangedFile:
        added, removed = pair.counts or (None, None)
        marked = seen.get(pair.name, ())
        reads = marked and listing.live and not (pair.new and pair.new.problem)
        stamp = version_of(pair.old, pair.new)
        version = version_of(pair.old, on_disk(pair.path)) if reads else stamp
        return ChangedFile(
            pair.name, _status(pair), pair.old_name, added, removed, stamp, version in marked
        )

    files = tuple(map(described, listing.pairs.values()))
    return Changes(
        listing.scope, listing.title, files, listing.counted, listing.live, tuple(listing.notes)
    )


def _status(pair: Pair) -> Literal["modified", "added", "deleted", "renamed"]:
    if pair.old and pair.new:
        return "renamed" if pair.old_name else "modified"
    return "deleted" if pair.old else "added"
