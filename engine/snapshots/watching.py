"""Linux's inotify. The kernel holds the events until they are asked for, so idling is free."""

import ctypes
import errno
import os
import struct
import sys
from contextlib import suppress

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVES, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_UNMOUNT, _OVERFLOW, _DROPPED = 0x2000, 0x4000, 0x8000
_ONLY_FOLDER, _NO_FOLLOW, _NOT_UNLINKED = 0x1000000, 0x2000000, 0x4000000
_WANTED = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVES | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")
# Other machines write to these, and the kernel does not hear of it.
_REMOTE = ("nfs", "cifs", "smb", "9p", "fuse", "virtiofs", "vboxsf", "ceph", "afs", "lustre")

_libc = ctypes.CDLL(None, use_errno=True)


class Watcher:
    """Without `fd` it watches nothing, and always asks for a scan."""

    def __init__(self, fd: int | None) -> None:
        self.fd = fd
        self.folders: dict[int, bytes] = {}
        self.skipped: set[bytes] = set()  # the folders that are not followed

    @classmethod
    def open(cls, root: bytes) -> "Watcher":
        if sys.platform != "linux" or _file_system(root).startswith(_REMOTE):
            return cls(None)
        fd = _libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
        return cls(fd if fd >= 0 else None)

    def close(self) -> None:
        if self.fd is not None:
            os.close(self.fd)
        self.fd, self.folders = None, {}

    def add(self, folder: bytes) -> None:
        if self.fd is None:
            return
        mask = _WANTED | _ONLY_FOLDER | _NO_FOLLOW | _NOT_UNLINKED
        if (number := _libc.inotify_add_watch(self.fd, folder, mask)) >= 0:
            self.folders[number] = folder
        elif ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
            self.close()

    def drain(self) -> set[bytes] | None:
        """The paths that something has happened to, or None if that could be any."""
        if self.fd is None:
            return None
        touched, complete = set(), True
        with suppress(BlockingIOError):
            while data := os.read(self.fd, 1 << 20):
                at = 0
                while at < len(data):
                    number, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    if mask & (_OVERFLOW | _UNMOUNT):
                        complete = False
                    elif mask & _DROPPED:
                        self.folders.pop(number, None)
                    elif length and (folder := self.folders.get(number)):
                        touched.add(folder + b"/" + data[at - length : at].rstrip(b"\0"))
                if len(data) < 1 << 19:  # That was all. A busy writer must not keep this going.
                    break
        return touched if complete else None


def _file_system(root: bytes) -> str:
    with suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
        device = os.stat(root).st_dev
        for line in mounts:
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return line.partition(" - ")[2].split()[0]
    return ""
