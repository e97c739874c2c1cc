"""What has changed in the folder other than by one session's calls. It runs on the keeper."""

import os
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Literal, NamedTuple

from engine.snapshots.contents import name_of
from engine.snapshots.coverage import is_ignored
from engine.snapshots.describing import label
from engine.snapshots.folder import Folder
from engine.snapshots.store import Change, Claim, Known, Span
from engine.snapshots.versions import Version, lineage, packed, same, status_of

_LARGEST_COMPARED = 200_000
_LARGEST_CHECKED = 10_000_000
_MOST_NOTED = 1000
_VERSIONS_TRIED = 20
_QUICK = 0.03  # seconds of processor time
_COPIES = "seen:"  # begins the id of the span that holds a session's copies
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Edit(NamedTuple):
    name: str
    how: Literal["created", "changed", "deleted"]
    digest: str | None = None  # of a file that the model had seen: as it is now, or "" if gone
    texts: tuple[bytes, bytes] | None = None  # as it saw it and as it is, if both are at hand


class Onlooker:
    """`sessions` is the session's id, then those that it was forked from."""

    def __init__(self, sessions: Sequence[str]) -> None:
        self.slow = False  # nothing watches the folder, and it is too large to scan unnoticed
        self._sessions = sessions
        self._differences = 0
        self._noted: dict[bytes, tuple[Known | None, Known | None]] = {}
        self._settled: dict[bytes, tuple[bytes, str]] = {}  # status and digest, when last checked
        self._kept: set[tuple[bytes, bytes | None]] | None = None  # before this process began

    def catch_up(self, folder: Folder) -> int:
        """A number that stays the same for as long as the folder does."""
        if folder.onlookers.get(self._sessions[0]) != self._hear:
            folder.onlookers[self._sessions[0]] = self._hear
            self._differences += 1
        began, before = time.thread_time(), self._differences
        folder.look((), whole=True)
        if before == self._differences:
            self.slow = folder.watcher.fd is None and time.thread_time() - began > _QUICK
        return self._differences

    def take_edits(self, folder: Folder, seen: Mapping[bytes, str]) -> list[Edit]:
        """Since this was last asked. `seen` has the SHA-256 of each file as the model knows it."""
        noted, self._noted = self._noted, {}
        edits = {
            path: edit
            for path, digest in self.keep_seen(folder, seen)
            if (edit := self._compare(folder, path, digest, by_others=path in noted))
        }
        for path, (old, new) in sorted(noted.items()):
            if path not in edits and not same(old and old.version, new and new.version):
                name = label(folder.root, path)
                edits[path] = Edit(name, "deleted" if not new else "changed" if old else "created")
        return list(edits.values())

    def keep_seen(self, folder: Folder, seen: Mapping[bytes, str]) -> list[tuple[bytes, str]]:
        """Copies those that are as the model saw them, for later diffs. Returns the others."""
        others = []
        for path, digest in seen.items():
            with suppress(OSError):  # What cannot be read counts as unchanged.
                status = status_of(path)
                if status and self._settled.get(path) == (packed(status), digest):
                    continue
                data = _read(path, status) if status else None
                if status and data is not None and _digest(data) == digest:
                    self._keep(folder, path, status, data)
                else:
                    others.append((path, digest))
        return others

    def _hear(self, path: bytes, old: Known | None, new: Known | None, spans: list[Span]) -> None:
        if same(old and old.version, new and new.version):
            return
        self._differences += 1
        for span in spans:
            if span.session == self._sessions[0] and (span.whole or span.named & {*lineage(path)}):
                return
        # Folders, build products and files too large to keep are not worth the model's attention.
        side = new or old
        if side and side.pool and not is_ignored(side):
            if path in self._noted:
                self._noted[path] = self._noted[path][0], new
            elif len(self._noted) < _MOST_NOTED:
                self._noted[path] = old, new

    def _compare(self, folder: Folder, path: bytes, digest: str, *, by_others: bool) -> Edit | None:
        name, records = label(folder.root, path), folder.store.changes_to(path, self._sessions)
        try:
            status = status_of(path)
            data = _read(path, status) if status else None
        except OSError:
            return None
        by_call = records and not records[0].span.startswith(_COPIES)
        if by_call and not by_others and _left_so(records[0], status):
            return None
        if not status:
            return Edit(name, "deleted", "") if digest else None
        now = packed(status).hex() if data is None else _digest(data)
        if now == digest:
            return None
        before = _version_seen(folder, records, digest)
        if data is not None:
            self._keep(folder, path, status, data)
        if before is None or data is None or len(data) > _LARGEST_COMPARED:
            return Edit(name, "changed" if digest else "created", now)
        return Edit(name, "changed", now, (before, data))

    def _keep(self, folder: Folder, path: bytes, status: os.stat_result, data: bytes) -> None:
        """As a change that no rewind knows of, so that the copy goes when the session's do."""
        store, session, now = folder.store, self._sessions[0], time.time_ns()
        if self._kept is None:  # Writing them again could wait for the folder to be learnt.
            self._kept = {(c.path, c.new and c.new.oid) for c in store.changes([_COPIES + session])}
        wanted = len(data) <= _LARGEST_COMPARED and (path, name_of(data)) not in self._kept
        if wanted and store.contents.has_room(len(data)):
            with store.transaction():
                version = Version.of(status, store.contents.add(data))
                store.contents.commit()
                store.add_span(span := Span(_COPIES + session, session, began=now, ended=now))
                store.add_changes([Change(span.id, path, None, version, Claim.NAMED)])
        self._settled[path] = packed(status), _digest(data)


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def _read(path: bytes, status: os.stat_result) -> bytes | None:
    if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_CHECKED:
        return None
    with open(os.open(path, _READ), "rb") as file:
        return file.read(_LARGEST_CHECKED)


def _left_so(change: Change, status: os.stat_result | None) -> bool:
    """Whether the file is as that change left it."""
    if change.new and status:
        return change.new.stamp == Version.of(status, None).stamp
    return not change.new and not status


def _version_seen(folder: Folder, records: Sequence[Change], digest: str) -> bytes | None:
    sides: Iterable[Version | None] = (side for each in records for side in (each.new, each.old))
    oids = [side.oid for side in sides if side and side.oid and side.size <= _LARGEST_COMPARED]
    for oid in list(dict.fromkeys(oids))[:_VERSIONS_TRIED]:
        with suppress(OSError), folder.store.contents.open(oid) as file:
            if _digest(data := file.read()) == digest:
                return data
    return None
