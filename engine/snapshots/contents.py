"""The saved bytes of files, by git's name for them. Small ones are rows, and large ones files."""

import hashlib
import io
import os
import shutil
import sqlite3
from pathlib import Path
from typing import IO, BinaryIO

from engine import paths

LEAST_FREE = 200_000_000  # bytes of the disk that saving never takes
_LARGEST_ROW = 1 << 20


def name_of(content: bytes) -> bytes:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).digest()


def name_of_file(file: BinaryIO) -> bytes:
    """Leaves the file at its start."""
    header = b"blob %d\0" % file.seek(0, os.SEEK_END)
    file.seek(0)
    digest = hashlib.sha1(header, usedforsecurity=False)
    while piece := file.read(_LARGEST_ROW):
        digest.update(piece)
    file.seek(0)
    return digest.digest()


class Contents:
    """What is added waits in memory or a scratch file for `commit`, inside a transaction."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self._db, self._folder = db, folder
        self._rows: dict[bytes, bytes] = {}
        self._files: dict[bytes, Path] = {}
        self._room = 0
        self.waiting_bytes = 0

    def has_room(self, size: int) -> bool:
        if size >= self._room:
            self._room = min(shutil.disk_usage(self._folder.parent).free - LEAST_FREE, size << 8)
        self._room -= size
        return self._room >= 0

    def add(self, content: bytes) -> bytes:
        self._rows[oid := name_of(content)] = content
        self.waiting_bytes += len(content)
        return oid

    def add_from(self, source: IO[bytes], size: int) -> bytes | None:
        """The next `size` bytes. None if a file has shrunk while it was read."""
        if size <= _LARGEST_ROW:
            return self.add(source.read(size))
        digest, left = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False), size
        scratch = paths.make_private(self._folder) / f"{os.urandom(8).hex()}.tmp"
        try:
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as copy:
                while left and (piece := source.read(min(left, _LARGEST_ROW))):
                    digest.update(piece)
                    left -= copy.write(piece)
                copy.flush()
                os.fsync(copy.fileno())
        except BaseException:
            scratch.unlink(missing_ok=True)
            raise
        if left or self._files.setdefault(digest.digest(), scratch) != scratch:
            scratch.unlink()
        return None if left else digest.digest()

    def commit(self) -> None:
        rows, files = self._rows, self._files
        self._rows, self._files, self.waiting_bytes = {}, {}, 0
        try:
            insert = "INSERT OR IGNORE INTO contents VALUES (?, ?)"
            self._db.executemany(insert, (rows | dict.fromkeys(files)).items())
            for oid, scratch in files.items():
                scratch.replace(self._folder / oid.hex())
            if files:  # or a row could outlast its file in a power cut
                paths.sync_path(self._folder)
        finally:
            for scratch in files.values():
                scratch.unlink(missing_ok=True)

    def has(self, oid: bytes) -> bool:
        return bool(self._db.execute("SELECT 1 FROM contents WHERE oid = ?", (oid,)).fetchone())

    def open(self, oid: bytes) -> BinaryIO:
        """Checked against its name, since a disk can spoil a copy."""
        row = self._db.execute("SELECT data FROM contents WHERE oid = ?", (oid,)).fetchone()
        path = self._folder / oid.hex()
        if row and (row[0] is not None or path.exists()):
            file: BinaryIO = path.open("rb") if row[0] is None else io.BytesIO(row[0])
            if name_of_file(file) == oid:
                return file
            file.close()
        raise OSError(0, "its saved copy is missing or damaged")

    def check(self, oid: bytes) -> None:
        """Raises OSError unless the copy is sound."""
        self.open(oid).close()

    def remove(self, oids: list[bytes]) -> None:
        for oid in oids:
            self._db.execute("DELETE FROM contents WHERE oid = ?", (oid,))
            (self._folder / oid.hex()).unlink(missing_ok=True)

    def remove_scratch_files(self) -> None:
        """Those that a kill left behind. Only while no other process uses the store."""
        for scratch in self._folder.glob("*.tmp"):
            scratch.unlink(missing_ok=True)
