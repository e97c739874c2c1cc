"""Remembers which files an answer came from, to tell cheaply whether it still holds."""

import os
import stat
from pathlib import Path

_Stamp = tuple[int, int, int, int] | None


def _stamp(name: str, with_changes: bool) -> _Stamp:
    try:
        status = os.lstat(name)
    except OSError:
        return None
    changed = with_changes or not stat.S_ISDIR(status.st_mode)
    return status.st_mode, status.st_ino, status.st_size * changed, status.st_ctime_ns * changed


class Looks:
    def __init__(self) -> None:
        self._stamps: dict[tuple[str, bool], _Stamp] = {}

    def exists(self, path: Path) -> bool:
        """A link counts, wherever it leads."""
        return self._note(str(path), with_changes=False)

    def names_in(self, folder: Path) -> list[str]:
        try:
            return sorted(os.listdir(folder)) if self._note(str(folder), with_changes=True) else []
        except OSError:
            return []

    def listed(self, folder: str) -> None:
        self._note(folder, with_changes=True)

    def stale(self) -> bool:
        return any(_stamp(*key) != stamp for key, stamp in self._stamps.items())

    def _note(self, name: str, with_changes: bool) -> bool:
        return self._stamps.setdefault((name, with_changes), _stamp(name, with_changes)) is not None
