"""A disk that can lose its power, at any moment of the past.

While it records, it looks at a folder around every write and sync of this process, SQLite's too.
A cut keeps what had been synced, and any part of the rest:

- A file's sync covers its bytes and mode, but not its name. Of what was not synced, the size and
  each sector come from any version since, or are zeros.
- A folder's sync covers the entries made, renamed and removed in it. Each of the others is kept or
  lost by itself. A rename is never halved, and what happens to one file keeps its order.
"""

import _sqlite3
import ctypes
import os
import shutil
import stat
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

SECTOR = 512
_CHANGING = ("write", "ftruncate", "rename", "replace", "unlink", "mkdir", "rmdir", "symlink")
_sqlite = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
CAN_SEE_SQLITE = sys.platform == "linux" and hasattr(_sqlite, "sqlite3_vfs_find")


class Version(NamedTuple):
    moment: int
    status: os.stat_result
    data: bytes


class Naming(NamedTuple):
    """A place is a folder's inode and a name. None is nowhere."""

    moment: int
    inode: int
    old: tuple[int, str] | None
    new: tuple[int, str] | None


class Sync(NamedTuple):
    moment: int
    inode: int
    by: str  # the function that asked for it


class Disk:
    """`spared` is a folder inside `root` that nothing changes, and that a cut leaves alone."""

    def __init__(self, root, spared):
        self.root, self._spared = root, spared
        self.moment, self.syncs = 0, []
        self._versions, self._namings, self._places = defaultdict(list), [], {}
        self._links = {path.stat().st_ino: path for path in spared.rglob("*.*")}
        self._lock, self._pins = threading.RLock(), ExitStack()

    def __enter__(self):
        self._top = self.root.stat().st_ino
        self.write_back(self.root)
        self.began = self.moment
        return self

    def __exit__(self, *_):
        self._pins.close()

    @contextmanager
    def recording(self):
        def watched(call):
            def change(*args, **options):
                with self._lock:
                    self.look()
                    return call(*args, **options)

            return change

        def fsync(fd):
            self._sync(os.fstat(fd).st_ino)

        calls = {name: watched(getattr(os, name)) for name in _CHANGING}
        with patch.multiple(os, fsync=fsync, **calls), _sqlite_syncs(self._sync):
            yield
        self.look()

    def look(self):
        """Returns the present moment. Each difference that it finds begins a new one."""
        with self._lock:
            places, now = {}, self.moment + 1
            for place, status, data in self._walk(self.root, self._top):
                places[place], versions = status.st_ino, self._versions[status.st_ino]
                if not versions or _traits(*versions[-1][1:]) != _traits(status, data):
                    versions.append(Version(now, status, data))
                    self.moment = now
            left = {inode: at for at, inode in self._places.items() if places.get(at) != inode}
            came = {at: inode for at, inode in places.items() if self._places.get(at) != inode}
            named = [Naming(now, inode, left.pop(inode, None), at) for at, inode in came.items()]
            named += [Naming(now, inode, at, None) for inode, at in left.items() if at not in came]
            self._namings += named
            self._places, self.moment = places, now if named else self.moment
            return self.moment

    def write_back(self, folder):
        """As the kernel does in its own time, for programs that sync nothing."""
        with self._lock:
            self.moment = self.look() + 1
            inside = (status.st_ino for _, status, _ in self._walk(folder, 0))
            self.syncs += [Sync(self.moment, each, "") for each in (folder.stat().st_ino, *inside)]

    @contextmanager
    def cut(self, moment, choose, without=None):
        """Makes the folder what a cut at `moment` may leave. `choose` picks from a list that runs
        from the synced to the latest. `without` names a function whose syncs did nothing."""
        synced = {s.inode: s.moment for s in self.syncs if s.moment <= moment and s.by != without}
        entries, originals = defaultdict(dict), {}
        for _, inode, old, new in self._kept_namings(moment, synced, choose):
            if old and entries[old[0]].get(old[1]) == inode:
                del entries[old[0]][old[1]]
            if new:
                entries[new[0]][new[1]] = inode

        def build(folder, number):
            for name, inode in entries.pop(number, {}).items():
                if inode in self._links:
                    os.link(self._links[inode], folder / name)
                    continue
                status, data = self._kept_version(inode, moment, synced.get(inode, 0), choose)
                _make(path := folder / name, status, data)
                if stat.S_ISDIR(status.st_mode):
                    build(path, inode)
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
                originals[_pin(path, pins)] = (path.lstat().st_ctime_ns, status)

        self._empty(self.root)
        with ExitStack() as pins:
            build(self.root, self._top)
            with patch.object(os, "lstat", _disguising(originals)):
                yield

    def _sync(self, inode):
        frame = sys._getframe()
        while frame.f_back and not _asks_for_syncs(frame):
            frame = frame.f_back
        with self._lock:
            self.moment = self.look() + 1
            self.syncs.append(Sync(self.moment, inode, _name_of(frame)))

    def _walk(self, folder, number):
        with suppress(FileNotFoundError):
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                # SQLite makes its shared memory anew.
                if entry.path != str(self._spared) and not entry.name.endswith("-shm"):
                    yield from self._visit(entry.path, (number, entry.name))

    def _visit(self, path, place):
        with suppress(FileNotFoundError):
            if (status := os.lstat(path)).st_ino not in self._versions:
                _pin(path, self._pins)
            if stat.S_ISDIR(status.st_mode):
                yield place, status, b""
                yield from self._walk(path, status.st_ino)
            elif stat.S_ISLNK(status.st_mode):
                yield place, status, os.fsencode(os.readlink(path))
            elif stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    yield place, status, file.read()

    def _kept_namings(self, moment, synced, choose):
        kept, needed = [], set()
        for each in reversed([each for each in self._namings if each.moment <= moment]):
            safe = any(at and synced.get(at[0], 0) > each.moment for at in (each.old, each.new))
            if safe or each.inode in needed or choose([False, True]):
                kept.append(each)
                needed.add(each.inode)
        return reversed(kept)

    def _kept_version(self, inode, moment, synced_at, choose):
        versions = [each for each in self._versions[inode] if each.moment <= moment]
        safe = [each for each in versions if each.moment < synced_at]
        possible = safe[-1:] + versions[len(safe) :]
        if (len(possible) == 1 and safe) or not stat.S_ISREG(versions[0].status.st_mode):
            return choose(possible)[1:]
        possible[:0] = [] if safe else [versions[0]._replace(data=b"")]
        _, status, sized = choose(possible)
        sectors = (
            choose(possible).data[at : at + SECTOR].ljust(SECTOR, b"\0")
            for at in range(0, len(sized), SECTOR)
        )
        return status, b"".join(sectors)[: len(sized)]

    def _empty(self, folder):
        for path in folder.iterdir():
            if path in self._spared.parents:
                self._empty(path)
            elif path.is_symlink() or not path.is_dir():
                path.unlink()
            elif path != self._spared:
                shutil.rmtree(path)


def _traits(status, data):
    times = () if stat.S_ISDIR(status.st_mode) else (status.st_mtime_ns, status.st_ctime_ns)
    return status.st_mode, data, times


def _name_of(frame):
    return f"{frame.f_globals['__name__']}.{frame.f_code.co_name}"


def _asks_for_syncs(frame):
    """Not a helper, which others call to do it."""
    name = _name_of(frame)
    return name.startswith("engine.") and not name.endswith((".sync_path", ".sync_names", ".flush"))


def _pin(path, pins):
    """Keeps its inode's number from going to another file. Returns that."""
    pins.callback(os.close, fd := os.open(path, os.O_PATH | os.O_NOFOLLOW))
    return os.fstat(fd).st_ino


def _make(path, status, data):
    if stat.S_ISLNK(status.st_mode):
        return path.symlink_to(os.fsdecode(data))
    if stat.S_ISDIR(status.st_mode):
        path.mkdir(exist_ok=True)
    else:
        path.write_bytes(data)
    path.chmod(stat.S_IMODE(status.st_mode))


def _disguising(originals, lstat=os.lstat):
    """A real cut changes no inode's number or time of change, and snapshots go by both."""

    def disguised(*args, **options):
        status = lstat(*args, **options)
        if status.st_ino not in originals:
            return status
        made_at, original = originals[status.st_ino]
        fields, named = status.__reduce__()[1]
        if status.st_ctime_ns == made_at:
            named["st_ctime_ns"] = original.st_ctime_ns
        return os.stat_result((fields[0], original.st_ino, *fields[2:]), named)

    return disguised


_POINTER = ctypes.c_void_p
_Open = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER, _POINTER, ctypes.c_int, _POINTER)
_Sync = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, ctypes.c_int)
_Methods = _POINTER * 19  # sqlite3_io_methods
_X_SYNC, _CREATE, _JOURNALS = 5, 0x4, 0x800 | 0x80000
_in_use = []  # A connection may outlive the recording.


class _Vfs(ctypes.Structure):
    _fields_ = (("numbers", ctypes.c_int * 3), ("pointers", _POINTER * 3), ("open", _POINTER))


@contextmanager
def _sqlite_syncs(sync):
    """Wraps the methods of each file that SQLite opens."""
    _sqlite.sqlite3_vfs_find.restype = ctypes.POINTER(_Vfs)
    vfs = _sqlite.sqlite3_vfs_find(None).contents
    real_open = vfs.open

    @_Open
    def open_file(vfs, name, file, flags, out):
        if (code := _Open(real_open)(vfs, name, file, flags, out)) or not name:
            return code
        path = Path(os.fsdecode(ctypes.string_at(name)))
        inode = path.stat().st_ino
        # A journal's first sync covers its folder too.
        folders = [path.parent.stat().st_ino] * bool(flags & _CREATE and flags & _JOURNALS)

        @_Sync
        def sync_file(*_):
            sync(inode)
            if folders:
                sync(folders.pop())
            return 0

        table = _POINTER.from_address(file)
        methods = _Methods(*_Methods.from_address(table.value))
        methods[_X_SYNC] = ctypes.cast(sync_file, _POINTER)
        table.value = ctypes.addressof(methods)
        _in_use.append((methods, sync_file))
        return 0

    vfs.open = ctypes.cast(open_file, _POINTER)
    try:
        yield
    finally:
        vfs.open = real_open
