"""Where Tiller keeps its files."""

import errno
import fcntl
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Starts a helper process that cannot import from the user's project.
PYTHON = (sys.executable, "-E", "-P")
# All that such a helper may need of the environment, to start.
PYTHON_ENVIRON = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
LOOP_FOLDER = ".tiller-loop"
_WRITTEN_BY_USERS = (
    "config.toml",
    "AGENTS.md",
    "themes",
    "skills",
    "commands",
    "agents",
    "plugins",
)


def _folder(kind: str, inside_home: str = "") -> Path:
    if home := os.environ.get("TILLER_HOME"):
        return Path(home).expanduser().absolute() / inside_home
    import platformdirs

    folder: Path = getattr(platformdirs.PlatformDirs("tiller"), f"user_{kind}_path")
    return folder


def config_dir() -> Path:
    return _config_dirs()[0]


def config_ignored() -> list[str]:
    """A warning for what the user has put in a config folder that is not the one in use."""
    used, *others = _config_dirs()
    return [
        f"Ignored in {other}: {', '.join(names)}. Tiller reads {used}: move them there."
        for other in others
        if (names := _written_in(other)) and other.resolve() != used.resolve()
    ]


def _config_dirs() -> list[Path]:
    """The one in use comes first. On a Mac, people expect `~/.config` to work as well."""
    usual = _folder("config")
    if sys.platform != "darwin" or os.environ.get("TILLER_HOME"):
        return [usual]

    def claim(folder: Path) -> tuple[bool, bool]:
        names = _written_in(folder)
        return "config.toml" in names, bool(names)

    return sorted([usual, Path.home() / ".config/tiller"], key=claim, reverse=True)


def _written_in(folder: Path) -> list[str]:
    return [name for name in _WRITTEN_BY_USERS if os.path.exists(folder / name)]


def data_dir() -> Path:
    return _folder("data")


def cache_dir() -> Path:
    """Everything in here can be deleted and is rebuilt."""
    return _folder("cache", "cache")


def sessions_dir() -> Path:
    return data_dir() / "sessions"


def worktrees_dir() -> Path:
    """A Mac's data folder has a space in its path, which many build tools cannot take."""
    if sys.platform == "darwin" and not os.environ.get("TILLER_HOME"):
        return Path.home() / ".local/share/tiller/worktrees"
    return data_dir() / "worktrees"


def worktrees_of(main: Path) -> Path:
    return worktrees_dir() / _label(main)


def notes_path(main: Path) -> Path:
    return data_dir() / "notes" / f"{_label(main)}.md"


def _label(folder: Path) -> str:
    """A name that people recognise, and that no other folder has."""
    import hashlib

    name = "".join(c if c.isalnum() else "-" for c in folder.name[:40]).strip("-")
    return f"{name or 'project'}-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"


def exports_path(session_id: str) -> Path:
    """`session_start` hooks may write `export` lines to it, for the session's commands."""
    return cache_dir() / "exports" / f"{session_id}.sh"


def trace_path(session_id: str) -> Path:
    return data_dir() / "traces" / f"{session_id}.log"


def output_prefix(session_id: str) -> str:
    """What the names of a session's saved output begin with, whatever its log is called."""
    return f"{zlib.crc32(os.fsencode(session_id)):08x}-"


def loop_dir(cwd: Path, loop_id: str) -> Path:
    return Path(os.path.realpath(cwd), LOOP_FOLDER, loop_id[:8])


def loop_spares(loop_id: str) -> Path:
    """Copies of a loop's files, out of its commands' reach."""
    return data_dir() / "loops" / loop_id[:8]


def stamp(path: Path | str, *, of_content: bool = False) -> tuple[int, ...] | None:
    """It differs once the file, or just its content, has changed. None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):  # The name may hold a NUL.
        return None
    return (
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        0 if of_content else status.st_ctime_ns,
    )


def make_private(folder: Path) -> Path:
    """Create a folder, and any missing parents, for this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_path(folder.parent)
    return folder


def sync_path(path: Path | bytes) -> None:
    """Puts a file's bytes, or a folder's entries, beyond a power cut's reach.

    Passes over one that is gone or may not be read, and a file system that cannot do it.
    """
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EROFS):
            raise
    finally:
        os.close(fd)


def private_opener(name: str, flags: int) -> int:
    """For `open`: a file that this creates is for this user alone."""
    return os.open(name, flags, 0o600)


@contextmanager
def locked(lock_file: Path) -> Iterator[None]:
    """Waits until no other thread or process holds it. For reading, changing and writing a file."""
    make_private(lock_file.parent)
    with open(lock_file, "ab", opener=private_opener) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write_private(path: Path, data: bytes, *, sync: bool = False) -> None:
    """Replace a file in one step, so that a kill leaves the old content or the new.

    With `sync` a power cut does too, and afterwards the new.
    """
    scratch = make_private(path.parent) / f".{path.name}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        scratch.replace(path)
        if sync:
            sync_path(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


def append_private(path: Path, data: bytes, most: int) -> None:
    """If the file would pass `most` bytes, only the lines of its newer half stay, and `data`."""
    make_private(path.parent)
    with open(path, "a+b", opener=private_opener) as file:
        if file.tell() + len(data) <= most:
            file.write(data)
            return
        file.seek(min(max(file.tell() + len(data) - most // 2, 0), file.tell()))
        write_private(path, file.read().partition(b"\n")[2] + data[-most:])
