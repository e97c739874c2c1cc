"""Carrying a plan out. It can be run again after a kill, and then does only what is left."""

import contextlib
import errno
import glob
import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from engine.paths import sync_path
from engine.snapshots.contents import Contents, name_of, name_of_file
from engine.snapshots.planning import Plan
from engine.snapshots.sparing import only_copy_of
from engine.snapshots.versions import Version, behind_link, lineage, parent, same, status_of
from engine.writing import make_folder, sync_names, write_file

_WRITERS = 8  # Each file is synced before it takes its place, and a disk does several at once.


class Step(NamedTuple):
    path: bytes
    now: Version | None
    target: Version | None
    source: bytes | None
    moved: bool


def steps_of(plan: Plan, *, overwrite: bool) -> list[Step]:
    return [
        Step(path, undo.now, undo.target, undo.source, undo.moved)
        for path, undo in plan.undos.items()
        if not undo.obstacle and (overwrite or not undo.doubt)
    ]


def encode(steps: list[Step]) -> bytes:
    return msgspec.msgpack.encode(steps)


def decode(intent: bytes) -> list[Step]:
    return msgspec.msgpack.decode(intent, type=list[Step])


def check_copies(contents: Contents, steps: list[Step]) -> None:
    """Before anything is removed, since that may be the last sound copy."""
    for step in steps:
        for version in (None if step.moved else step.now, None if step.source else step.target):
            if version and version.oid:
                try:
                    contents.check(version.oid)
                except OSError as error:
                    raise OSError(error.errno, error.strerror, step.path) from None


def remove_scratch_files(steps: list[Step]) -> None:
    """A kill may have left one, half written."""
    for folder in {parent(step.path) for step in steps}:
        for scratch in glob.glob(glob.escape(folder) + b"/.tiller-%b.tmp" % (b"[0-9a-f]" * 12)):
            with contextlib.suppress(OSError):
                os.unlink(scratch)


class Restore:
    """It removes or overwrites a file only if that is still as it was saved."""

    def __init__(self, contents: Contents, steps: list[Step], stopped: Callable[[], bool]) -> None:
        self._contents, self._steps, self._stopped = contents, steps, stopped
        self._saved = {s.now.stamp: s.now for s in steps if s.now and not s.now.is_folder}
        self._left: dict[bytes, str] = {}
        self._removed: set[bytes] = set()
        self._opened: dict[bytes, int] = {}  # read-only folders, with their modes
        self._writers = ThreadPoolExecutor(_WRITERS, "restore")
        self._writing = deque[tuple[Step, Future[None]]]()

    def run(self) -> dict[bytes, str]:
        """Returns the paths that it had to leave, each with the reason. The rest is durable."""
        with self._writers:
            self._carry_out()
        sync_names(path for step in self._steps for path in (step.path, step.source) if path)
        return self._left

    def _carry_out(self) -> None:
        deepest_first = self._steps[::-1]
        for step in deepest_first:
            with self._trying(step):
                self._clear(step)
        self._move_back()
        for step in self._steps:
            with self._trying(step):
                self._put(step)
        self._await_writers()
        for step in deepest_first:
            with self._trying(step):
                self._clear_what_stayed(step)
        self._keep_remains()
        for folder, mode in self._opened.items():
            with contextlib.suppress(OSError):
                os.chmod(folder, mode)
        for step in deepest_first:
            with self._trying(step):
                self._set_access(step)

    def _await_writers(self, but: int = 0) -> None:
        while len(self._writing) > but:
            step, written = self._writing.popleft()
            with self._trying(step):
                written.result()

    @contextlib.contextmanager
    def _trying(self, step: Step) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._left.setdefault(step.path, error.strerror or str(error))

    def _clear(self, step: Step) -> None:
        """Makes way for what belongs here, unless the place can simply be written over."""
        path, now, target, source, moved = step
        if not now or moved or not (status := status_of(path)):
            return
        if target and not source and stat.S_IFMT(target.mode) == stat.S_IFMT(now.mode):
            return
        if now.is_folder:
            if status.st_ino == now.inode and stat.S_ISDIR(status.st_mode):
                self._remove_folder(path)
        elif Version.of(status, None).stamp == now.stamp:
            self._unlink(path)
        elif not target:
            raise OSError(0, "it has changed meanwhile")

    def _move_back(self) -> None:
        waiting = {step.path: step for step in self._steps if step.source}
        renamed: dict[bytes, bytes] = {}  # folders, which take their entries along
        while waiting:
            count = len(waiting)
            for path, step in list(waiting.items()):
                with self._trying(step):
                    assert step.source
                    if self._rename(_whereabouts(step.source, renamed), step):
                        renamed[step.source] = path
                        del waiting[path]
            if len(waiting) == count:
                return  # such as two files that were swapped: their copies will do

    def _rename(self, source: bytes, step: Step) -> bool:
        """Whether the target is in its place now."""
        assert step.target
        there, here = status_of(source), status_of(step.path)
        if here:
            return here.st_ino == step.target.inode
        if not there or there.st_ino != step.target.inode or source in lineage(step.path):
            return False
        self._prepare(step.path)
        self._open_up(parent(source))
        try:
            os.rename(source, step.path)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            return False
        return True

    def _clear_what_stayed(self, step: Step) -> None:
        """Folders that the moves have emptied, and files that could not be moved."""
        path, now, target, _, moved = step
        if target or not now or not (status := status_of(path)) or status.st_ino != now.inode:
            return
        if now.is_folder and stat.S_ISDIR(status.st_mode):
            self._remove_folder(path)
        elif moved and now.oid and Version.of(status, None).stamp == now.stamp:
            self._contents.check(now.oid)
            self._unlink(path)

    def _keep_remains(self) -> None:
        """If a file could not be brought back, what was removed may have been all that is left."""
        absent = (s.path for s in self._steps if s.target and (s.source or not s.now))
        if missing := next((path for path in absent if path in self._left), None):
            for step in self._steps:
                if step.path in self._removed and not step.target:
                    with self._trying(step):
                        self._put(step._replace(target=step.now))
                        self._await_writers()
                        self._left.setdefault(step.path, only_copy_of(missing))

    def _put(self, step: Step) -> None:
        path, target = step.path, step.target
        if not target:
            return
        if self._stopped() and step.now and status_of(path):  # Nothing is left missing.
            raise OSError(0, "you stopped the rewind")
        status = status_of(path)
        here = Version.of(status, None) if status else None
        if here and self._matches(path, here, target):
            return
        if not target.kept:
            raise OSError(0, "it is not where it was moved to")
        self._prepare(path)
        if status and here:
            self._make_way(path, status, here, target)
        if target.is_folder:
            os.mkdir(path, 0o700)
            return
        assert target.oid
        content = self._contents.open(target.oid)
        if target.is_link:
            with content:
                os.symlink(content.read(), path)
            return
        self._writing.append((step, self._writers.submit(_write, path, content, target)))
        # A file with hard links is written in place, where the next step may look.
        self._await_writers(but=0 if status and status.st_nlink > 1 else _WRITERS - 1)

    def _make_way(
        self, path: bytes, status: os.stat_result, here: Version, target: Version
    ) -> None:
        if here.is_folder:
            os.rmdir(path)
        elif not ((saved := self._saved.get(here.stamp)) and saved.oid):
            raise OSError(0, "it has changed meanwhile")
        # Writing into a file that has come to share its inode would change its twin too.
        elif not stat.S_ISREG(target.mode) or (status.st_nlink > 1 and here.inode != target.inode):
            self._unlink(path)

    def _matches(self, path: bytes, here: Version, target: Version) -> bool:
        """In its kind and its content."""
        if stat.S_IFMT(here.mode) != stat.S_IFMT(target.mode):
            return False
        if here.is_folder:
            return target.kept or here.inode == target.inode
        if known := self._saved.get(here.stamp):
            return same(known._replace(mode=target.mode, uid=target.uid, gid=target.gid), target)
        if here.is_link:
            return name_of(os.readlink(path)) == target.oid
        with open(path, "rb") as file:
            return here.size == target.size and name_of_file(file) == target.oid

    def _set_access(self, step: Step) -> None:
        path, target = step.path, step.target
        if not target or path in self._left or not (status := status_of(path)):
            return
        if (status.st_uid, status.st_gid) != (target.uid, target.gid):
            with contextlib.suppress(PermissionError):
                os.lchown(path, target.uid, target.gid)
        if not target.is_link and os.lstat(path).st_mode != target.mode:
            os.chmod(path, stat.S_IMODE(target.mode))
            sync_path(path)

    def _prepare(self, path: bytes) -> None:
        if behind_link(path):
            raise OSError(0, "one of its folders is now a symbolic link")
        make_folder(Path(os.fsdecode(path)).parent)
        self._open_up(parent(path))

    def _open_up(self, folder: bytes) -> None:
        if folder and not os.access(folder, os.W_OK):
            with contextlib.suppress(OSError):  # A file in another's folder may be writable itself.
                mode = stat.S_IMODE(os.stat(folder).st_mode)
                os.chmod(folder, mode | stat.S_IRWXU)
                self._opened[folder] = mode

    def _unlink(self, path: bytes) -> None:
        self._open_up(parent(path))
        os.unlink(path)
        self._removed.add(path)

    def _remove_folder(self, path: bytes) -> None:
        """Unless something stays in it."""
        if not os.listdir(path):
            self._open_up(parent(path))
            os.rmdir(path)


def _write(path: bytes, content: BinaryIO, target: Version) -> None:
    mode, owner = stat.S_IMODE(target.mode), (target.uid, target.gid)
    with content:
        write_file(Path(os.fsdecode(path)), content, mode=mode, owner=owner, sync_name=False)


def _whereabouts(path: bytes, renamed: dict[bytes, bytes]) -> bytes:
    moved = next((up for up in lineage(parent(path)) if up in renamed), None)
    return renamed[moved] + path[len(moved) :] if moved else path
