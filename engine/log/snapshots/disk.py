"""One file in the user's folder: what it is now, and putting it back."""

import contextlib
import hashlib
import os
import stat
from pathlib import Path
from typing import NamedTuple

PLAIN, EXECUTABLE, SYMLINK = "100644", "100755", "120000"


class Version(NamedTuple):
    """A file as git names it. None in its place means that there is no file."""

    mode: str
    oid: str


def mode_of(path: Path) -> str | None:
    """None unless it is a file or a link. Like git, this does not look through linked folders."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if _behind_link(path):
        return None
    if stat.S_ISREG(mode):
        return EXECUTABLE if mode & stat.S_IXUSR else PLAIN
    return SYMLINK if stat.S_ISLNK(mode) else None


def content_of(path: Path, mode: str) -> bytes:
    return os.fsencode(os.readlink(path)) if mode == SYMLINK else path.read_bytes()


def name_content(mode: str, content: bytes) -> Version:
    digest = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return Version(mode, digest.hexdigest())


def version_of(path: Path) -> Version | None:
    if (mode := mode_of(path)) is None:
        return None
    if mode == SYMLINK:
        return name_content(mode, content_of(path, mode))
    with path.open("rb") as file:
        header = b"blob %d\0" % os.fstat(file.fileno()).st_size
        digest = hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False))
    return Version(mode, digest.hexdigest())


def remove_empty_folders(path: Path, root: Path) -> None:
    """Those between a deleted file and `root`."""
    with contextlib.suppress(OSError):
        for folder in path.parents:
            if root not in folder.parents or _behind_link(folder):
                break
            folder.rmdir()


def put(path: Path, mode: str, content: bytes) -> None:
    """Replaces the file in one step. It keeps its permissions, apart from the exec bits."""
    if _behind_link(path):
        raise OSError(0, "one of its folders is now a symbolic link")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)
    scratch = path.with_name(f".tiller-{os.urandom(4).hex()}.tmp")
    try:
        if mode == SYMLINK:
            os.symlink(os.fsdecode(content), scratch)
        else:
            with scratch.open("xb") as file:
                like = path if mode_of(path) in (PLAIN, EXECUTABLE) else scratch
                scratch.chmod(_permissions(like, mode))
                file.write(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _permissions(like: Path, mode: str) -> int:
    bits = stat.S_IMODE(like.stat().st_mode)
    if bool(bits & stat.S_IXUSR) == (mode == EXECUTABLE):
        return bits
    return bits | (bits & 0o444) >> 2 if mode == EXECUTABLE else bits & ~0o111


def _behind_link(path: Path) -> bool:
    return os.path.realpath(path.parent) != str(path.parent)
