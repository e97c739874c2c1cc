"""One file, link or folder as it was at some moment. Paths here are absolute, and bytes."""

import os
import stat
import struct
from collections.abc import Iterator
from typing import NamedTuple

FOLLOWED = b""  # the `oid` of a folder whose entries are known too

_STATUS = struct.Struct("<IIIQQqq")


class Version(NamedTuple):
    """None in its place means that nothing is there."""

    mode: int
    uid: int
    gid: int
    inode: int
    size: int
    mtime: int
    ctime: int
    oid: bytes | None  # git's name for the content, or None if that is not kept

    @classmethod
    def of(cls, status: os.stat_result, oid: bytes | None) -> "Version":
        return cls(*_fields(status), oid)

    @classmethod
    def unpack(cls, status: bytes, oid: bytes | None) -> "Version":
        return cls._make((*_STATUS.unpack(status), oid))

    def pack(self) -> bytes:
        return _STATUS.pack(*self[:7])

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def kept(self) -> bool:
        return self.oid is not None

    @property
    def stamp(self) -> tuple[int, int, int]:
        """What a rename leaves alone, and a write does not."""
        return self.inode, self.size, self.mtime


def packed(status: os.stat_result) -> bytes:
    return _STATUS.pack(*_fields(status))


def _fields(s: os.stat_result) -> tuple[int, int, int, int, int, int, int]:
    return s.st_mode, s.st_uid, s.st_gid, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns


def same(one: Version | None, other: Version | None) -> bool:
    """Whether a user could not tell them apart."""
    if one is None or other is None:
        return one is other
    if one[:3] != other[:3]:
        return False
    if one.is_folder:
        return one.kept or other.kept or one.inode == other.inode
    return one.oid == other.oid if one.kept and other.kept else one.stamp == other.stamp


def parent(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


def lineage(path: bytes) -> Iterator[bytes]:
    """The path, then each folder above it but `/`."""
    while path:
        yield path
        path = parent(path)


def printable(path: bytes) -> str:
    """A name that is not printable text is spelt with escapes."""
    name = os.fsdecode(path)
    return name if name.isprintable() else repr(path)[2:-1]


def status_of(path: bytes) -> os.stat_result | None:
    """Nothing is there if the path leads through a link, or the file's name is spelt otherwise."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if behind_link(path) or spelling(path) != path else status


def behind_link(path: bytes) -> bool:
    folder = os.path.dirname(path)
    return os.path.realpath(folder) != folder


def spelling(path: bytes) -> bytes:
    """The file's own name, where the file system answers to any letter case."""
    folder, name = os.path.split(path)
    if name != name.swapcase() and os.path.lexists(os.path.join(folder, name.swapcase())):
        names = os.listdir(folder)
        if name not in names:
            name = next((each for each in names if each.lower() == name.lower()), name)
    return os.path.join(folder, name)
