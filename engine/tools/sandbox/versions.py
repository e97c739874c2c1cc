"""Reading and putting back small files in folders where a command may have planted links."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from engine import paths
from engine.tools.output import spill_dir
from engine.tools.sandbox.looks import Looks

_LARGEST = 2_000_000
_NOT_SETTINGS = ("worktrees", "node_modules", "__pycache__")


class Version(NamedTuple):
    kind: Literal["file", "link", "other"]  # "other" cannot be put back
    content: bytes
    mode: int = 0


def version_of(path: Path) -> Version | None:
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return Version("link", os.readlink(bytes(path)))
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
            return Version("other", b"%d %d" % (status.st_ino, status.st_mtime_ns))
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return Version("file", file.read(_LARGEST), stat.S_IMODE(status.st_mode))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return Version("other", b"")


def versions_under(places: Iterable[Path], looks: Looks) -> dict[Path, Version]:
    found, waiting = {}, list(places)
    while waiting:
        if not looks.exists(path := waiting.pop()):
            continue
        if path.is_dir() and not path.is_symlink() and os.access(path, os.R_OK):
            waiting += (path / name for name in looks.names_in(path) if name not in _NOT_SETTINGS)
        elif version := version_of(path):
            found[path] = version
    return found


def put_back(path: Path, version: Version | None) -> Path | None:
    """Gives where what was there is now kept: it may, after all, have been the user's."""
    if version:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
    try:
        folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    except OSError:
        return None
    try:
        opened, kept = Path(f"/proc/self/fd/{folder}"), None
        if opened.readlink() != path.parent:
            return None
        opened.chmod(opened.stat().st_mode | stat.S_IRWXU)
        if os.path.lexists(target := opened / path.name):
            kept = paths.make_private(spill_dir()) / f"refused-{os.urandom(3).hex()}-{path.name}"
            shutil.move(target, kept)
        if version and version.kind == "link":
            target.symlink_to(os.fsdecode(version.content))
        elif version and version.kind == "file":
            with target.open("xb") as file:
                file.write(version.content)
                os.fchmod(file.fileno(), version.mode)
        return kept
    finally:
        os.close(folder)
