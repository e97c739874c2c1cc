"""The one way to write a file of the user's, for edits and for restores."""

import errno
import fcntl
import os
import shutil
import stat
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from engine.paths import sync_path

Owner = tuple[int, int]

_PRIVATE = 0o600
_ACL = "system.posix_acl_access"


def write_file(
    path: Path,
    content: BinaryIO,
    *,
    mode: int | None = None,
    owner: Owner | None = None,
    sync_name: bool = True,
) -> None:
    """Gives `path` the rest of `content`, or raises `OSError`. Its folder must exist.

    Of a regular file only the bytes change. A symbolic link is replaced, not followed. The file
    ends up with `mode`, which also lets a read-only one be written, and with `owner` as far as
    that is permitted. Without `sync_name`, a power cut can bring the old file back until
    `sync_names` has been called.
    """
    _write(path, content, mode, owner)
    if sync_name:
        sync_names([path])


def sync_names(paths: Iterable[Path | bytes]) -> None:
    """After this, a power cut does not undo their making, renaming or removal."""
    for folder in {os.path.dirname(os.fsencode(path)) for path in paths}:
        sync_path(folder)


def make_folder(path: Path) -> None:
    """With any missing above it, and durably."""
    missing = list(takewhile(lambda each: not each.is_dir(), (path, *path.parents)))
    path.mkdir(parents=True, exist_ok=True)
    sync_names(missing)


def _write(path: Path, content: BinaryIO, mode: int | None, owner: Owner | None) -> None:
    before = _regular(path)
    if before and mode is None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    try:
        with _scratch(path, before, private=bool(before) or mode is not None) as (scratch, file):
            shutil.copyfileobj(content, file)
            file.flush()
            if before is None:
                _set_access(file.fileno(), mode, owner)
                _move(scratch, file, path)
                return
            mode = stat.S_IMODE(before.st_mode) if mode is None else mode
            owner = owner or (before.st_uid, before.st_gid)
            if before.st_nlink == 1 and scratch.parent == path.parent:
                # Whatever stands in the way, such as a mount on the file, it can be overwritten.
                with suppress(OSError):
                    if _make_alike(file.fileno(), path, mode, owner):
                        _move(scratch, file, path)
                        return
            _overwrite(path, file, before, mode, owner)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def _regular(path: Path) -> os.stat_result | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


@contextmanager
def _scratch(
    path: Path, before: os.stat_result | None, *, private: bool
) -> Iterator[tuple[Path, BinaryIO]]:
    flags, bits = os.O_RDWR | os.O_CREAT | os.O_EXCL, _PRIVATE if private else 0o666
    scratch = path.with_name(f".tiller-{os.urandom(6).hex()}.tmp")
    try:
        descriptor = os.open(scratch, flags, bits)
    except OSError:
        if before is None:
            raise
        # A file can be writable in a folder that is not.
        scratch = Path(tempfile.gettempdir(), scratch.name)
        descriptor = os.open(scratch, flags, bits)
    try:
        with open(descriptor, "r+b") as file:
            yield scratch, file
    finally:
        scratch.unlink(missing_ok=True)


def _move(scratch: Path, file: BinaryIO, path: Path) -> None:
    os.fsync(file.fileno())
    scratch.replace(path)


def _make_alike(descriptor: int, path: Path, mode: int, owner: Owner) -> bool:
    """Whether the open file could be made to pass for `path` in all but its bytes."""
    if not hasattr(os, "listxattr"):
        return False  # macOS: Python cannot see what would be lost
    if _set_owner(descriptor, owner) != owner or _flags(path) != _flags(descriptor):
        return False
    wanted, inherited = _attributes(path), _attributes(descriptor)
    for name in inherited.keys() - wanted.keys():
        os.removexattr(descriptor, name)
    # The ACL comes last, as it may take away the right to set the others.
    for name in sorted(wanted, key=lambda name: name == _ACL):
        if inherited.get(name) != wanted[name]:
            os.setxattr(descriptor, name, wanted[name])
    _set_mode(descriptor, mode)
    return True


def _attributes(file: Path | int) -> dict[str, bytes]:
    try:
        return {name: os.getxattr(file, name) for name in os.listxattr(file)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}


def _flags(file: Path | int) -> int:
    """Those that `chattr` sets, where the file system has them."""
    get_flags, set_by_users = 0x80006601 | struct.calcsize("l") << 16, 0x0080C0FF
    descriptor = os.dup(file) if isinstance(file, int) else os.open(file, os.O_RDONLY)
    try:
        flags: int = struct.unpack_from("i", fcntl.ioctl(descriptor, get_flags, bytes(8)))[0]
    except OSError:
        return 0
    finally:
        os.close(descriptor)
    return flags & set_by_users


def _overwrite(
    path: Path, source: BinaryIO, before: os.stat_result, mode: int, owner: Owner
) -> None:
    size, old_mode = source.tell(), stat.S_IMODE(before.st_mode)
    # Nobody whom `mode` shuts out may read the new bytes. Only an owner can change a mode, so
    # anyone else fails here, while the file is still whole.
    meanwhile = old_mode if mode == old_mode else mode & old_mode & 0o777
    if mode != old_mode or not os.access(path, os.W_OK):
        path.chmod(meanwhile | stat.S_IWUSR)
    try:
        with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
            _reserve(file.fileno(), size)
            source.seek(0)
            shutil.copyfileobj(source, file)
            file.truncate()
            _set_owner(file.fileno(), owner)
            # Writing clears the set-id bits, and they are not anyone else's to put back.
            with suppress(PermissionError):
                _set_mode(file.fileno(), mode)
            os.fsync(file.fileno())
    except BaseException:
        with suppress(OSError):
            path.chmod(old_mode)
        raise


def _reserve(descriptor: int, size: int) -> None:
    """Takes the room first, so that a full disk is found before any byte has changed."""
    end = old_size = os.fstat(descriptor).st_size
    try:
        while end < size:
            end += os.pwrite(descriptor, bytes(min(size - end, 1 << 20)), end)
        if size and hasattr(os, "posix_fallocate"):
            _fill_holes(descriptor, size)
    except OSError:
        os.ftruncate(descriptor, old_size)
        raise


def _fill_holes(descriptor: int, size: int) -> None:
    try:
        os.posix_fallocate(descriptor, 0, size)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise


def _set_access(descriptor: int, mode: int | None, owner: Owner | None) -> None:
    if owner:
        _set_owner(descriptor, owner)
    if mode is not None:
        _set_mode(descriptor, mode)


def _set_owner(descriptor: int, owner: Owner) -> Owner:
    """Returns the owner that the file has afterwards. A user may be allowed the group alone."""
    for user, group in (owner, (-1, owner[1])):
        if _owner_of(descriptor) != owner:
            with suppress(OSError):
                os.fchown(descriptor, user, group)
    return _owner_of(descriptor)


def _owner_of(descriptor: int) -> Owner:
    status = os.fstat(descriptor)
    return status.st_uid, status.st_gid


def _set_mode(descriptor: int, mode: int) -> None:
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != mode:
        os.fchmod(descriptor, mode)
