"""The count of the files that a turn has changed, which ends that turn in the transcript."""

from collections.abc import Awaitable, Callable
from functools import partial

from engine.errors import TillerError
from engine.protocol.entries import FilesChanged
from engine.session.parts.running import Turn
from engine.session.session import Session
from engine.session.turn import queue


def before_the_end(session: Session, turn: Turn, end: Callable[[], None]) -> None:
    """Calls `end` once the count is in, unless a steer has come meanwhile."""

    def counted(tally: FilesChanged | None) -> None:
        if all(each.synthetic == "shell" for each in queue.due_steers(session)):
            _record(session, tally)
            end()

    if count := _counting(session):
        turn.wait_for(count, counted)
    else:
        end()


def after_a_stop(session: Session) -> None:
    """Nothing waits for it."""
    if count := _counting(session):
        session.jobs.start(count, partial(_record, session))


def _record(session: Session, tally: FilesChanged | None) -> None:
    if tally and tally.changes[-1] in session.state.review.uncounted:
        session.record(tally)


def _counting(session: Session) -> Callable[[], Awaitable[FilesChanged | None]] | None:
    ids = tuple(session.state.review.uncounted)

    async def count() -> FilesChanged | None:
        from engine.changes import from_snapshots, reading
        from engine.changes.listing import COUNTED_AT_ONCE

        try:
            changes = [(id, None) for id in ids]
            listing = await from_snapshots.list_changes(session.project.files, changes, "turn", "")
            if len(listing.pairs) > COUNTED_AT_ONCE:
                return FilesChanged(ids, len(listing.pairs))
            await reading.count(listing)
        except TillerError:  # The calls have met that fault, and reported it.
            return None
        counts = [pair.counts for pair in listing.pairs.values() if pair.counts]
        return (
            FilesChanged(ids, len(counts), *map(sum, zip(*counts, strict=True))) if counts else None
        )

    return count if ids and session.launch.interactive and not session.parent else None
