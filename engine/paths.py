"""Where Tiller keeps its files."""

import os
import sys
from pathlib import Path

# Starts a helper process that cannot import from the user's project.
PYTHON = (sys.executable, "-E", "-P")


def _folder(kind: str, inside_home: str = "") -> Path:
    if home := os.environ.get("TILLER_HOME"):
        return Path(home).expanduser().absolute() / inside_home
    import platformdirs

    folder: Path = getattr(platformdirs.PlatformDirs("tiller"), f"user_{kind}_path")
    return folder


def config_dir() -> Path:
    return _folder("config")


def data_dir() -> Path:
    return _folder("data")


def cache_dir() -> Path:
    """Everything in here can be deleted and is rebuilt."""
    return _folder("cache", "cache")


def sessions_dir() -> Path:
    return data_dir() / "sessions"


def make_private(folder: Path) -> Path:
    """Create a folder, and any missing parents, for this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def private_opener(name: str, flags: int) -> int:
    """For `open`: a file that this creates is for this user alone."""
    return os.open(name, flags, 0o600)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that a kill leaves the old content or the new."""
    scratch = make_private(path.parent) / f".{path.name}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
