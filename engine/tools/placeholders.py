"""Empty folders that stand in while a command runs: only what exists can be made read-only.

Deleting one would lift the guard for every command that relies on it, in any session. So each
holds a shared lock, and the last to leave deletes it. The sticky bit tells it from a user's folder.
"""

import fcntl
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from engine.process.reaper import remove_placeholder

_ATTEMPTS = 5


class Placeholders:
    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self.locks = {folder: lock for folder in folders if (lock := _hold(folder)) is not None}

    def release(self) -> None:
        while self.locks:
            folder, lock = self.locks.popitem()
            os.close(lock)
            remove_placeholder(str(folder))


def _hold(folder: Path) -> int | None:
    for _ in range(_ATTEMPTS):
        with suppress(OSError):  # it is there, or a command could not make it either
            folder.mkdir(mode=0o777 | stat.S_ISVTX)
        try:
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            continue
        with suppress(OSError):
            if os.fstat(lock).st_mode & stat.S_ISVTX:
                fcntl.flock(lock, fcntl.LOCK_SH)
                if os.path.samestat(os.fstat(lock), folder.stat()):
                    return lock
        os.close(lock)
    return None
