"""Snapshots of files on both sides of each change, so that it can be undone."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from engine.errors import TillerError
from engine.log.files import new_id
from engine.protocol.entries import FilesSaved
from engine.session.session import Session

T = TypeVar("T")


class FileChangeWatch:
    """`targets` are the files that will change, or None if that could be any of them."""

    def __init__(self, session: Session, targets: Sequence[Path] | None) -> None:
        self._changer, self._targets, self._id = session, targets, new_id()
        self._session = session.parent or session  # whose log keeps the snapshots

    async def take(self) -> str | None:
        """Without a snapshot the change still goes ahead, and the user is told."""
        try:
            return await self._session.workspace.files.snapshot(self._targets)
        except TillerError as error:
            self._session.missed_snapshot = True
            self._session.warn_later(str(error))
            return None

    def around(
        self, before: str | None, change: Callable[[], Awaitable[T]]
    ) -> Callable[[], Awaitable[T]]:
        """Log the first snapshot, and wrap the change so that the second follows, however it ends.

        Neither the next request nor a cancel waits for the second.
        """
        if before is None:
            return change
        session, entry = self._session, FilesSaved(self._id, "before", before)
        if session is self._changer:
            session.record(entry)
        else:
            session.jobs.report(session.record, entry)

        async def watched() -> T:
            session.snapshots_due[self._id] = after = asyncio.Future[str | None]()
            try:
                return await change()
            finally:
                session.desk.spawn(self._take_after(after))

        return watched

    async def _take_after(self, after: asyncio.Future[str | None]) -> None:
        snapshot = None
        try:
            snapshot = await self.take()
        finally:
            after.set_result(snapshot)
            self._session.jobs.report(_record_after, self._session)
        await self._session.workspace.files.prune()


def _record_after(session: Session) -> None:
    for change, after in list(session.snapshots_due.items()):
        if after.done():
            del session.snapshots_due[change]
            if snapshot := after.result():
                session.record(FilesSaved(change, "after", snapshot))


async def settle_snapshots(session: Session, timeout: float) -> None:
    """Wait for the snapshots of changes that have just ended."""
    if session.snapshots_due:
        await asyncio.wait(session.snapshots_due.values(), timeout=timeout)
        _record_after(session)
