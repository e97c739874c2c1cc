"""The SQLite FTS5 index of every session's text."""

import contextlib
import math
import os
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from engine import paths
from engine.errors import TillerError
from engine.log.index import text
from engine.log.index.progress import Progress, open_log, stored_logs

T = TypeVar("T")

# A passage's rowid is its log's number, then its own. A log's passages are therefore one range.
_PASSAGE_BITS = 32
_SCHEMA = """
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS logs (
        number INTEGER PRIMARY KEY, name TEXT UNIQUE, progress BLOB, passages INTEGER
    );
    CREATE VIRTUAL TABLE IF NOT EXISTS passages USING fts5(
        body, tokenize = 'unicode61 remove_diacritics 2', columnsize = 0
    );
"""
_WORTH_A_PROCESS = 4_000_000  # bytes of log; less is indexed in about 0.1 s
_builder = threading.Lock()
_progress = msgspec.msgpack.Decoder(Progress)


def search(query: str) -> dict[str, str]:
    """An excerpt for each log, by file name, that holds the start of every word of the query."""
    if not (terms := text.terms(query)):
        return {}

    def find(db: sqlite3.Connection) -> dict[str, str]:
        _catch_up(db, stored_logs(".jsonl"))
        return _matches(db, terms)

    try:
        return _on_disk(find)
    except (OSError, sqlite3.Error):
        pass  # The cache folder is read-only or full, which only makes the search slower.
    try:
        return _transact(":memory:", find)
    except sqlite3.Error as error:
        raise TillerError(
            f"Cannot search sessions: {error}. It needs a Python whose SQLite has FTS5."
        ) from None


def build_ahead() -> None:
    """If a search would have much to index, start on that now, in a process that gives way."""
    indexed_at = (paths.stamp(_index_path()) or (0, 0, 0))[2]
    newer = (each for each in stored_logs(".jsonl").values() if each.st_mtime_ns >= indexed_at)
    if sum(each.st_size for each in newer) > _WORTH_A_PROCESS and not _builder.locked():
        threading.Thread(target=_run_builder, name="search-index", daemon=True).start()


def _run_builder() -> None:
    with _builder, contextlib.suppress(OSError):  # The search itself catches up, then.
        nothing = subprocess.DEVNULL
        command = [*paths.PYTHON, "-m", __name__]
        subprocess.run(command, stdin=nothing, stdout=nothing, stderr=nothing, check=False)


def _build() -> None:
    """A second's work at a time, so that a deletion can come between, and a kill loses little."""
    os.nice(10)
    while not _on_disk(lambda db: _catch_up(db, stored_logs(".jsonl"), time.monotonic() + 1)):
        pass


def forget_deleted() -> None:
    """Leave in the index file nothing of the logs that are gone."""

    def purge(db: sqlite3.Connection) -> None:
        logs = stored_logs(".jsonl")
        for number, name in db.execute("SELECT number, name FROM logs").fetchall():
            if name not in logs:
                _drop(db, number)
        # Until its segments are merged, FTS5 only marks words as deleted.
        db.execute("INSERT INTO passages (passages) VALUES ('optimize')")

    if _index_path().exists():
        with contextlib.suppress(sqlite3.Error):  # The file has been emptied, then.
            _on_disk(purge)


def _index_path() -> Path:
    return paths.cache_dir() / "search-1.sqlite"


def _locked() -> contextlib.AbstractContextManager[None]:
    """SQLite's own locks would not cover replacing a damaged file."""
    return paths.locked(paths.cache_dir() / "search.lock")


def _on_disk(work: Callable[[sqlite3.Connection], T]) -> T:
    path = _index_path()
    with _locked():
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        try:
            return _transact(path, work)
        except (sqlite3.Error, ValueError):
            Path(f"{path}-journal").unlink(missing_ok=True)
            paths.write_private(path, b"")
            return _transact(path, work)


def _transact(database: Path | str, work: Callable[[sqlite3.Connection], T]) -> T:
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        db.executescript(_SCHEMA)
        return work(db)


def _catch_up(
    db: sqlite3.Connection, logs: Mapping[str, os.stat_result], until: float = math.inf
) -> bool:
    """False if the time was up first."""
    unseen, due = dict(logs), []
    for number, name, saved, count in db.execute("SELECT * FROM logs").fetchall():
        progress = _progress.decode(saved)
        if (stat := unseen.pop(name, None)) is None:
            _drop(db, number)
        elif not progress.is_current(stat):
            due.append((number, name, progress, count))
    (highest,) = db.execute("SELECT coalesce(max(number), 0) FROM logs").fetchone()
    due += [(number, name, Progress(), 0) for number, name in enumerate(unseen, highest + 1)]
    for done, log in enumerate(due, 1):
        _index(db, *log)
        if done < len(due) and time.monotonic() > until:
            return False
    return True


def _index(db: sqlite3.Connection, number: int, name: str, progress: Progress, count: int) -> None:
    try:
        file = open_log(paths.sessions_dir(), name)
    except OSError:
        return
    with file:
        if progress.offset and not progress.only_grew(file):
            _drop(db, number)
            progress, count = Progress(), 0
        rows = enumerate(text.passages(progress.unread(file)), (number << _PASSAGE_BITS) + count)
        count += db.executemany("INSERT INTO passages (rowid, body) VALUES (?, ?)", rows).rowcount
    saved = msgspec.msgpack.encode(progress)
    db.execute("REPLACE INTO logs VALUES (?, ?, ?, ?)", (number, name, saved, count))


def _drop(db: sqlite3.Connection, number: int) -> None:
    span = (number << _PASSAGE_BITS, number + 1 << _PASSAGE_BITS)
    db.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", span)
    db.execute("DELETE FROM logs WHERE number = ?", (number,))


def _matches(db: sqlite3.Connection, terms: list[str]) -> dict[str, str]:
    """The words may be anywhere in a session, but a passage that has them all is shown first."""
    hits = [_first_passages(db, term) for term in terms]
    chosen = {log: row for log, row in hits[0].items() if all(log in each for each in hits)}
    if chosen and len(terms) > 1:
        chosen |= _first_passages(db, " AND ".join(terms))
    names = dict(db.execute("SELECT number, name FROM logs"))
    rows = ",".join(map(str, chosen.values()))
    marked = db.execute(
        # With the plus, the match runs once and not for each row.
        "SELECT rowid, highlight(passages, 0, ?, '') FROM passages "
        f"WHERE passages MATCH ? AND +rowid IN ({rows})",
        (text.MATCH, " OR ".join(terms)),
    )
    return {names[row >> _PASSAGE_BITS]: text.excerpt(body, len(terms)) for row, body in marked}


def _first_passages(db: sqlite3.Connection, match: str) -> dict[int, int]:
    found = db.execute(
        f"SELECT rowid >> {_PASSAGE_BITS}, min(rowid) FROM passages "
        "WHERE passages MATCH ? GROUP BY 1",
        (match,),
    )
    return dict(found)


if __name__ == "__main__":
    _build()
