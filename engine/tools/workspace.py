"""The folders that a session works in."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from engine.config.consent import Consent
from engine.errors import TillerError

SCRATCHPAD_VARIABLE = "TILLER_SCRATCHPAD"  # names a running loop's notes, which never ask


def real(path: Path) -> Path:
    """Where a path leads, whether or not anything is there."""
    return Path(os.path.realpath(path))


def within(path: Path, folders: Sequence[Path]) -> bool:
    """By their names alone."""
    name = f"{path}/"
    return any(name.startswith(os.path.join(folder, "")) for folder in folders)


class Workspace:
    def __init__(self, cwd: Path, environ: Mapping[str, str], add_dirs: Sequence[Path]) -> None:
        self.cwd = real(cwd)
        self.environ = environ
        self.opened = time.time()
        self.consent = Consent()
        self.session_id = ""
        self.home = real(Path(environ.get("HOME") or Path.home()))
        self.roots = (self.cwd, *(real(self.locate(str(folder))) for folder in add_dirs))

    def locate(self, name: str) -> Path:
        """An absolute path, with its links still in it."""
        if name == "~" or name.startswith("~/"):
            return self.home / name[2:]
        return self.cwd / name

    def holds(self, path: Path) -> bool:
        target = real(path)
        return any(target.is_relative_to(root) for root in self.roots)

    def require_root_of(self, path: Path) -> None:
        """Or a write would make the folder again, and other calls would blame their own path."""
        for root in self.roots:
            if real(path).is_relative_to(real(root)) and not root.is_dir():
                raise TillerError(
                    f"The {'project' if root == self.cwd else 'added'} folder {root} is gone: it "
                    "was renamed, moved or deleted. The user must put it back, or start Tiller "
                    "again where it now is."
                )

    def leads_out(self, path: Path) -> bool:
        """Whether a path looks like one of the project's, but a link takes it elsewhere."""
        return Path(os.path.normpath(path)).is_relative_to(self.cwd) and not self.holds(path)

    def show(self, path: Path) -> str:
        return str(path.relative_to(self.cwd) if path.is_relative_to(self.cwd) else path)
