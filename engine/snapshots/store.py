"""One folder's database, which all of its sessions share, whatever process they are in.

`known` is the folder as last seen. A `span` is one call or restore. While it is open, each
difference that anyone finds between `known` and the disk becomes one of its `changes`.
"""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from engine import paths
from engine.snapshots.contents import Contents
from engine.snapshots.versions import FOLLOWED, Version, parent

BORROWED = "borrowed"  # the pool of contents that are only in the packs of the user's repository

_LONGEST_WAIT = 60  # seconds, for another process's transaction
_SET_VERSION = "PRAGMA user_version = 1"
_SETTINGS = """
PRAGMA page_size = 8192;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 8192;
PRAGMA journal_size_limit = 4000000;
"""
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS contents (oid BLOB UNIQUE, data BLOB);
CREATE TABLE IF NOT EXISTS known (
    folder BLOB, name BLOB, status BLOB, oid BLOB, pool TEXT, size INT, linked INT,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS known_copies ON known (oid) WHERE pool != '{BORROWED}';
CREATE INDEX IF NOT EXISTS known_unkept ON known (oid) WHERE oid IS NULL;
CREATE INDEX IF NOT EXISTS known_linked ON known (linked) WHERE linked;
CREATE TABLE IF NOT EXISTS spans (
    id TEXT PRIMARY KEY, session TEXT, holder TEXT, began INT, ended INT, whole INT, named BLOB,
    partial INT, git_changed INT, intent BLOB
);
CREATE INDEX IF NOT EXISTS spans_open ON spans (began) WHERE ended IS NULL;
CREATE TABLE IF NOT EXISTS changes (
    number INTEGER PRIMARY KEY, span TEXT, path BLOB, old BLOB, old_oid BLOB, new BLOB,
    new_oid BLOB, claim INT, moment INT
);
CREATE INDEX IF NOT EXISTS changes_span ON changes (span);
CREATE INDEX IF NOT EXISTS changes_old ON changes (old_oid);
CREATE INDEX IF NOT EXISTS changes_new ON changes (new_oid);
{_SET_VERSION};
COMMIT;
"""
_KNOWN = "status, oid, pool, size, linked"
_SPAN = "id, session, holder, began, ended, whole, named, partial, git_changed"
_UNUSED = f"""
NOT EXISTS (SELECT 1 FROM known WHERE known.oid = contents.oid AND pool != '{BORROWED}')
AND NOT EXISTS (SELECT 1 FROM changes WHERE old_oid = contents.oid)
AND NOT EXISTS (SELECT 1 FROM changes WHERE new_oid = contents.oid)
"""


class Known(NamedTuple):
    status: bytes
    oid: bytes | None
    pool: str | None  # the budget that its copy counts against
    size: int
    linked: bool  # it has hard links, through which it can change unseen

    @property
    def version(self) -> Version:
        return Version.unpack(self.status, self.oid)


class Span(NamedTuple):
    id: str
    session: str
    holder: str = ""
    began: int = 0  # in nanoseconds
    ended: int | None = None
    whole: bool = False  # it could change any file, and not only those named
    named: frozenset[bytes] = frozenset()
    partial: bool = False  # some of what it changed was not seen
    git_changed: bool = False


class Claim(IntEnum):
    """Why a change is taken for a span's."""

    NAMED = 0
    MEANWHILE = 1
    SHARED = 2  # another session's call was running too
    CUT_SHORT = 3  # Tiller was killed, so it may have come long after


class Change(NamedTuple):
    span: str
    path: bytes
    old: Version | None
    new: Version | None
    claim: Claim
    moment: int = 0  # it was made no later than this


def stores_dir() -> Path:
    return paths.data_dir() / "file-history"


def store_name(root: bytes) -> str:
    return hashlib.sha256(root).hexdigest()[:24]


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, paths.make_private(folder) / "store.db"
        if not self._path.exists():  # Closing a file drops SQLite's locks on it.
            self._path.touch(0o600)
        self.db = sqlite3.connect(self._path, timeout=_LONGEST_WAIT, isolation_level=None)
        self._inode = self._path.stat().st_ino
        try:
            self.db.executescript(_SETTINGS)
            if not self._one("PRAGMA user_version"):
                self.db.executescript(_SCHEMA)
        except BaseException:
            self.db.close()
            raise
        self.contents = Contents(self.db, folder / "large")

    def close(self) -> None:
        self.db.close()

    @property
    def deleted(self) -> bool:
        return not self._path.exists() or self._path.stat().st_ino != self._inode

    @property
    def revision(self) -> int:
        """Differs once another connection has written."""
        return int(self._one("PRAGMA data_version"))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def flush(self) -> None:
        """Onto the disk, which a commit alone does not wait for."""
        self.db.execute("PRAGMA synchronous = FULL")
        try:
            self.db.execute(_SET_VERSION)  # Only a commit that writes something syncs.
        finally:
            self.db.execute("PRAGMA synchronous = NORMAL")

    def known(self, path: bytes) -> Known | None:
        query = f"SELECT {_KNOWN} FROM known WHERE folder = ? AND name = ?"
        row = self.db.execute(query, path.rpartition(b"/")[::2]).fetchone()
        return Known(*row) if row else None

    def known_in(self, folder: bytes) -> dict[bytes, Known]:
        rows = self.db.execute(f"SELECT name, {_KNOWN} FROM known WHERE folder = ?", (folder,))
        return {row[0]: Known._make(row[1:]) for row in rows}

    def unkept_paths(self) -> list[bytes]:
        return [*self._statuses("oid IS NULL")]

    def linked(self) -> dict[bytes, bytes]:
        """The status of each file that has hard links."""
        return self._statuses("linked")

    def known_with(self, wanted: Callable[[Version], bool]) -> dict[bytes, Version]:
        """Reads every row."""
        rows = self.db.execute("SELECT folder, name, status, oid FROM known")
        found = ((row, Version.unpack(*row[2:])) for row in rows)
        return {row[0] + b"/" + row[1]: version for row, version in found if wanted(version)}

    def set_known(self, found: Sequence[tuple[bytes, Known | None]]) -> None:
        gone = (path.rpartition(b"/")[::2] for path, known in found if not known)
        self.db.executemany("DELETE FROM known WHERE folder = ? AND name = ?", gone)
        rows = (path.rpartition(b"/")[::2] + known for path, known in found if known)
        self.db.executemany("INSERT OR REPLACE INTO known VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def spent(self) -> dict[str, list[int]]:
        """The files and the bytes in each pool."""
        query = f"SELECT pool, count(*), sum(size) FROM known WHERE pool != '{BORROWED}' GROUP BY 1"
        return {pool: [files, size] for pool, files, size in self.db.execute(query)}

    def add_span(self, span: Span, intent: bytes | None = None) -> None:
        """One that is there already is opened again, and keeps its changes and its intent."""
        row = (*span[:6], b"\0".join(span.named), *span[7:], intent or self.intent(span.id))
        self.db.execute(f"INSERT OR REPLACE INTO spans VALUES ({', '.join('?' * len(row))})", row)

    def end_span(self, id: str, ended: int, *, partial: bool = False, git: bool = False) -> None:
        update = "UPDATE spans SET ended = ?, partial = partial OR ?, git_changed = ? WHERE id = ?"
        self.db.execute(update, (ended, partial, git, id))

    def span(self, id: str) -> Span | None:
        return next(iter(self._spans("id = ?", id)), None)

    def open_spans(self) -> list[Span]:
        return self._spans("ended IS NULL ORDER BY began")

    def sessions(self) -> dict[str, int]:
        """Each with the start of its latest span."""
        return dict(self.db.execute("SELECT session, max(began) FROM spans GROUP BY session"))

    def drop(self, sessions: Iterable[str], span_ids: Iterable[str]) -> bool:
        """Whether there were any. `discard` then removes their contents."""
        spans = [span for session in sessions for span in self._spans("session = ?", session)]
        spans += filter(None, map(self.span, span_ids))
        for span in spans:
            self.db.execute("DELETE FROM changes WHERE span = ?", (span.id,))
            self.db.execute("DELETE FROM spans WHERE id = ?", (span.id,))
        needed = {path for span in self.open_spans() for path in span.named}
        for path in {path for span in spans for path in span.named} - needed:
            if not ((above := self.known(parent(path))) and above.oid == FOLLOWED):
                self.set_known([(path, None)])  # It was only known because they named it.
        return bool(spans)

    def intent(self, id: str) -> bytes | None:
        found: bytes | None = self._one("SELECT intent FROM spans WHERE id = ?", id)
        return found

    def add_changes(self, changes: Iterable[Change]) -> None:
        rows = ((*c[:2], *_columns(c.old), *_columns(c.new), *c[4:]) for c in changes)
        self.db.executemany("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def changes(self, spans: Iterable[str]) -> list[Change]:
        """In the order in which they were found, since spans overlap."""
        query = "SELECT * FROM changes WHERE span = ?"
        rows = sorted(row for id in spans for row in self.db.execute(query, (id,)))
        return list(map(_change, rows))

    def changes_to(self, path: bytes, sessions: Sequence[str]) -> list[Change]:
        """By the calls of these sessions, the latest first."""
        theirs = f"SELECT id FROM spans WHERE session IN ({', '.join('?' * len(sessions))})"
        query = f"SELECT * FROM changes WHERE path = ? AND span IN ({theirs}) ORDER BY 1 DESC"
        return list(map(_change, self.db.execute(query, (path, *sessions))))

    def set_claim(self, span: str, claim: Claim, but: Iterable[bytes] = ()) -> None:
        rows = self.db.execute("SELECT number, path FROM changes WHERE span = ?", (span,))
        left_out = set(but)
        updates = [(claim, number) for number, path in rows if path not in left_out]
        self.db.executemany("UPDATE changes SET claim = ? WHERE number = ?", updates)

    def discard(self, oids: Iterable[bytes] | None = None) -> None:
        """Remove the contents that nothing refers to: of these, or of all."""
        query = f"SELECT oid FROM contents WHERE {_UNUSED}"
        if oids is None:
            self.contents.remove([oid for (oid,) in self.db.execute(query)])
        else:
            self.contents.remove([oid for oid in oids if self._one(f"{query} AND oid = ?", oid)])

    def _statuses(self, condition: str) -> dict[bytes, bytes]:
        rows = self.db.execute(f"SELECT folder, name, status FROM known WHERE {condition}")
        return {folder + b"/" + name: status for folder, name, status in rows}

    def _spans(self, condition: str, *values: object) -> list[Span]:
        rows = self.db.execute(f"SELECT {_SPAN} FROM spans WHERE {condition}", values)
        return [
            Span._make((*row[:6], frozenset(filter(None, row[6].split(b"\0"))), *row[7:]))
            for row in rows
        ]

    def _one(self, query: str, *values: object) -> Any:
        row = self.db.execute(query, values).fetchone()
        return row[0] if row else None


def _change(row: Any) -> Change:
    _, span, path, old, old_oid, new, new_oid, claim, at = row
    return Change(span, path, _version(old, old_oid), _version(new, new_oid), Claim(claim), at)


def _columns(version: Version | None) -> tuple[bytes | None, bytes | None]:
    return (version.pack(), version.oid) if version else (None, None)


def _version(status: bytes | None, oid: bytes | None) -> Version | None:
    return Version.unpack(status, oid) if status else None


def store_of(root: bytes) -> Path:
    return stores_dir() / store_name(os.path.realpath(root))
