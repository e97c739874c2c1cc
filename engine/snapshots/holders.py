"""Which processes use a store, and for which sessions. The kernel frees a dead one's lock."""

import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from engine import paths


def entry_lock(store: Path) -> Path:
    """Held to become a holder, and to remove a store that has none."""
    return store.with_suffix(".lock")


class Holder:
    def __init__(self, store: Path) -> None:
        self.name = os.urandom(8).hex()
        with paths.locked(entry_lock(store)):
            self._path = paths.make_private(store / "holders") / self.name
            self._fd = os.open(scratch := store / "holder", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._fd, fcntl.LOCK_EX)
            scratch.rename(self._path)  # only now, or it could be taken for a dead one's

    def hold_for(self, sessions: Iterable[str]) -> None:
        os.ftruncate(self._fd, os.pwrite(self._fd, " ".join(sessions).encode(), 0))

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._fd)


def holders(store: Path) -> dict[str, list[str]]:
    """The sessions of each living holder."""
    living = {}
    for path in store.glob("holders/*"):
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                living[path.name] = file.read().split()
            else:
                path.unlink()
    return living
