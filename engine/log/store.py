"""The one writer of a session's log."""

import asyncio
import contextlib
import errno
import fcntl
import os
import shutil
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

from engine import paths
from engine.errors import TillerError
from engine.log import checkpoints, files
from engine.log.codec import decode_entry, encode_entry
from engine.log.lookup import find_session
from engine.log.replay import OFFSET_BITS, Lineage, lines_at
from engine.log.state import State, apply
from engine.paths import sync_path
from engine.protocol.entries import Entry, HeaderWritten, Payload
from engine.protocol.views import TranscriptPage

TAIL_ITEMS = 120


class SessionLocked(TillerError):
    code = "session_locked"

    def __init__(self, session_id: str) -> None:
        super().__init__(
            f"Session {session_id} is open in another Tiller, and only one can write to it. "
            f"Close that one, or continue in a fork: tiller --resume {session_id} --fork"
        )
        self.session_id = session_id


class LogUnwritable(TillerError):
    """The entry is not in the log."""

    code = "unwritable"


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class SessionLog:
    """An entry joins `state` once written, and is durable after the next `sync`."""

    def __init__(self, session_id: str) -> None:
        self.id = session_id
        self.path = files.log_path(session_id)
        self.parent_id: str | None = None  # of a fork whose header is yet to be written
        self.state = State()
        self.warnings: list[str] = []
        self.read_only: str | None = None  # the reason
        self.failure: LogUnwritable | None = None  # after one, it can only be `reopened`
        self._lineage = [self.path]
        self._ancestors: dict[str, BinaryIO] = {}  # held open, in case they are deleted
        self._fd: int | None = None
        self._size = self._durable = self._checkpointed = 0
        self._held = b""  # goes ahead of the next write
        self._beside: list[Callable[[], Awaitable[None]]] = []
        self._created = self._appended = self._frozen = False

    @classmethod
    def open(cls, session_id: str) -> Self:
        log = cls(session_id)
        log._lock_existing()
        return log._replayed()

    @classmethod
    def hold(cls, session_id: str) -> Self:
        """Only the lock, as after `forget`. Nothing is read."""
        log = cls(session_id)
        log._lock_existing()
        if log.read_only:
            raise TillerError(log.read_only if log.path.exists() else f"{log.path} is gone.")
        log.forget()
        return log

    @classmethod
    def branch(cls, parent_id: str, session_id: str | None = None) -> Self:
        """A new log that starts from the parent's state. Its header is for the caller to write."""
        log, lineage = cls(session_id or files.new_id()), Lineage(parent_id)
        log.parent_id, log.state = parent_id, lineage.replay()
        log._lineage[:0], log.warnings = lineage.paths, lineage.warnings
        return log

    @property
    def lineage(self) -> list[str]:
        """Its id, then those of the sessions that it was forked from."""
        return [path.stem for path in reversed(self._lineage)]

    @property
    def on_disk(self) -> bool:
        return self._fd is not None

    def append(self, payload: Payload, *, lazily: bool = False) -> Entry:
        """`lazily` creates no file, so that a session which is never used leaves nothing."""
        if self.read_only:
            raise LogUnwritable(self.read_only)
        if self.failure:
            raise self.failure
        parent = None if isinstance(payload, HeaderWritten) else self.state.leaf
        entry, line = encode_entry(
            Entry(id=files.new_id(), parent_id=parent, ts_ms=now_ms(), payload=payload)
        )
        place = (len(self._lineage) - 1 << OFFSET_BITS) + self._size + len(self._held)
        if lazily and not self.on_disk:
            self._held += line
        else:
            try:
                self._write(line)
            except LogUnwritable as error:
                self.failure = None if self._frozen else error
                raise
            self._appended = True
        apply(self.state, entry, place)
        return entry

    def materialise(self) -> None:
        if not self.on_disk and not self.read_only:
            self._write(b"")

    def with_next_sync(self, write: Callable[[], Awaitable[None]]) -> None:
        """For a file beside the log, which must be durable when this step is."""
        self._beside.append(write)

    async def sync(self) -> None:
        while self._beside:
            await self._beside.pop()()
        if (size := self._size) != self._durable and self.on_disk and not self.failure:
            try:
                await asyncio.to_thread(self._flush)
                self._durable = size
            except OSError as error:
                self.failure = self._unwritable(error)
        if self.failure:
            raise self.failure

    def reopened(self) -> Self:
        """The log as far as it was durable. It takes the lock over from this one. Blocking."""
        self.revive()
        log, fd, self._fd = type(self)(self.id), self._fd, None
        self.read_only = "This session is closed."
        if fd is None or not self._durable:
            if fd is not None:
                self.path.unlink(missing_ok=True)
                os.close(fd)
            return self.branch(self.parent_id, self.id) if self.parent_id else log
        with contextlib.suppress(OSError):
            os.ftruncate(fd, self._durable)
        log._fd = fd
        log._measure()
        log._durable = self._durable
        return log._replayed()

    @contextlib.contextmanager
    def frozen(self, frozen: bool) -> Iterator[None]:
        """Meanwhile a write is refused, and is no failure."""
        self._frozen = frozen
        try:
            yield
        finally:
            self._frozen = False

    def revive(self) -> bool:
        """If the file has been deleted, write it again from the open one. True if that was done."""
        if self._fd is None or os.fstat(self._fd).st_nlink or self.path.exists():
            return False
        try:
            for session_id, file in self._ancestors.items():
                if not files.log_path(session_id).exists():
                    os.close(_copy(file.fileno(), files.ancestor_path(session_id)))
            deleted, self._fd = self._fd, _copy(self._fd, self.path)
        except OSError:
            return False  # The next sync reports it.
        os.close(deleted)
        return True

    def checkpoint(self) -> Callable[[], None] | None:
        """If one is due, a blocking function that saves it. A damaged log is always replayed."""
        due = self._size - self._checkpointed >= checkpoints.WORTHWHILE_BYTES
        if not due or self._fd is None or self.warnings or self.read_only or self._held:
            return None
        self._checkpointed = self._size
        data = checkpoints.encode(self._fd, self._size, len(self._lineage) - 1, self.state)
        return partial(checkpoints.save, self.id, data)

    def read(self, places: Iterable[int]) -> list[Entry]:
        return list(filter(None, map(decode_entry, lines_at(self._lineage, places))))

    def page(
        self, items: int = TAIL_ITEMS, before: int | None = None, total: int | None = None
    ) -> TranscriptPage:
        """`total` leaves out what came after that many."""
        places = self.state.history.transcript
        total = len(places) if total is None else total
        end = total if before is None else min(max(before, 0), total)
        start = max(end - max(items, 0), 0)
        return TranscriptPage(start, total, tuple(self.read(places[start:end])))

    def forget(self) -> None:
        """Keep only the lock."""
        self.state, self.read_only = State(), "This session is parked."

    def close(self, *, keep_empty: bool = False) -> None:
        if self._fd is None:
            return
        if (
            self._created
            and not (self._appended or self.parent_id or keep_empty)
            and not files.draft_path(self.id).exists()
        ):
            self.path.unlink(missing_ok=True)  # It was only made to keep a draft.
        # A child that another thread is starting shares the lock until it has begun its program.
        with contextlib.suppress(OSError):
            fcntl.flock(self._fd, fcntl.LOCK_UN)
        os.close(self._fd)
        while self._ancestors:
            self._ancestors.popitem()[1].close()
        self._fd, self.read_only = None, "This session is closed."

    def _replayed(self) -> Self:
        try:
            lineage = Lineage(self.id)
            if not self._load_checkpoint(lineage):
                lineage = Lineage(self.id)
                self.state = lineage.replay()
        except OSError as error:
            self.close()
            raise TillerError(f"Cannot read {self.path}: {error.strerror}.") from None
        self._lineage, self.warnings = lineage.paths, lineage.warnings
        self._hold_ancestors()
        if lineage.header is None:
            self.warnings.append(f"{self.path.name} has no header; its other entries were loaded.")
        if lineage.newer_format:
            self.read_only = "A newer Tiller wrote this session. Upgrade Tiller to continue it."
        return self

    def _load_checkpoint(self, lineage: Lineage) -> bool:
        if self._fd is None or self._size < checkpoints.WORTHWHILE_BYTES:
            return False
        if not (found := checkpoints.load(self.id, self._fd, len(lineage.paths) - 1)):
            return False
        lineage.catch_up(found.state, found.offset)
        if not lineage.warnings:  # which need the whole log, to name its lines
            self.state, self._checkpointed = found.state, found.offset
        return not lineage.warnings

    def _hold_ancestors(self) -> None:
        for path in self._lineage[:-1]:
            with contextlib.suppress(OSError):
                self._ancestors[path.stem] = path.open("rb")

    def _lock_existing(self) -> None:
        try:
            self._fd = os.open(self.path, os.O_RDWR | os.O_APPEND)
        except OSError as error:
            self.read_only = str(self._unwritable(error))
            return
        try:
            # The kernel frees this lock when its holder dies, however it dies.
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise SessionLocked(self.id) from None
        self._measure()

    def _measure(self) -> None:
        assert self._fd is not None
        self._size = self._durable = os.fstat(self._fd).st_size
        if self._size and os.pread(self._fd, 1, self._size - 1) != b"\n":
            self._held = b"\n"  # A torn line stays, but must not swallow the next entry.

    def _write(self, line: bytes) -> None:
        if self._frozen:
            raise LogUnwritable("What was unfinished is logged with the next message.")
        data = self._held + line
        try:
            if self._fd is None:
                paths.make_private(self.path.parent)
                flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL
                self._fd = os.open(self.path, flags, 0o600)
                self._created = True
                fcntl.flock(self._fd, fcntl.LOCK_EX)
                self._hold_ancestors()
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(self._fd, rest) :]
        except OSError as error:
            if self._fd is not None:
                with contextlib.suppress(OSError):
                    os.ftruncate(self._fd, self._size)
            raise self._unwritable(error) from None
        self._size += len(data)
        self._held = b""

    def _flush(self) -> None:
        assert self._fd is not None
        os.fsync(self._fd)
        if not os.fstat(self._fd).st_nlink:
            raise OSError(errno.ENOENT, "it has been deleted")
        if not self._durable:  # The file is new, so its name must be made durable too.
            sync_path(self.path.parent)

    def _unwritable(self, error: OSError) -> LogUnwritable:
        return LogUnwritable(
            f"Cannot write to {self.path}: {error.strerror}. That last step was not saved. "
            "Free some space or make that folder writable, then try again."
        )


def open_log(session_id: str | None, *, fork: bool = False) -> SessionLog:
    """Reads the whole log, so a running actor calls it in a thread."""
    if session_id is None:
        return SessionLog(files.new_id())
    return SessionLog.branch(session_id) if fork else SessionLog.open(session_id)


def open_named(query: str | None, *, fork: bool) -> SessionLog:
    """The log that `query` names, or a new one."""
    return open_log(None if query is None else find_session(query), fork=fork)


def _copy(source: int, path: Path) -> int:
    """A durable copy of an open file, itself open and locked."""
    paths.make_private(path.parent)
    fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        os.lseek(source, 0, os.SEEK_SET)
        with open(source, "rb", closefd=False) as old, open(fd, "ab", closefd=False) as new:
            shutil.copyfileobj(old, new)
        os.fsync(fd)
        sync_path(path.parent)
    except OSError:
        os.close(fd)
        path.unlink(missing_ok=True)
        raise
    return fd
