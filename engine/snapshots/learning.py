"""The first look at a folder. A large one gets a process of its own, so that it shares no lock with
the keyboard, and the memory that it takes goes back."""

import marshal
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from engine import paths
from engine.paths import locked
from engine.snapshots import repository
from engine.snapshots.coverage import Budget
from engine.snapshots.holders import holders
from engine.snapshots.looking import Look
from engine.snapshots.store import BORROWED, Store
from engine.snapshots.watching import Watcher

_SMALL_ENTRIES, _SMALL_BYTES = 200, 5_000_000  # these are read sooner than a process starts


class Learner:
    """Brings the store up to date, and adds every folder to the watcher."""

    def __init__(self, store: Path, root: bytes, watcher: Watcher) -> None:
        fds = [] if watcher.fd is None else [watcher.fd]
        self._process = subprocess.Popen(
            [*paths.PYTHON, "-m", __name__, store, root, *map(str, fds)],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=fds,
            start_new_session=True,
        )

    def result(self) -> tuple[bool, dict[int, bytes], set[bytes]]:
        """Whether all is watched, the watched folders, and the skipped ones. Blocking."""
        assert self._process.stdout
        with self._process.stdout as output:
            said = output.read()
        report = marshal.loads(said) if said else "the process that reads the folder was stopped"
        if isinstance(report, str):
            raise OSError(0, report)
        watching, folders, skipped = report
        return watching, folders, skipped

    def stop(self) -> None:
        self._process.kill()

    def wait(self) -> None:
        assert self._process.stdin
        self._process.wait()
        self._process.stdin.close()


def is_small(root: bytes) -> bool:
    pending, entries, size = [root], 0, 0
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as listing:
            for entry in listing:
                entries, size = entries + 1, size + entry.stat(follow_symlinks=False).st_size
                if entries > _SMALL_ENTRIES or size > _SMALL_BYTES:
                    return False
                if entry.is_dir(follow_symlinks=False) and entry.name != b".git":
                    pending.append(entry.path)
    return True


def learn(store: Store, root: bytes, watcher: Watcher) -> None:
    with locked(store.folder / "learning"):
        alone = len(holders(store.folder)) == 1 and not store.open_spans()
        if alone and repository.pins_dropped_packs(store.folder):
            store.db.execute("DELETE FROM known WHERE pool = ?", (BORROWED,))
            repository.return_packs(store.folder)
        Look(store, root, watcher, Budget(store), learning=True).at([root], deep=True)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _report(report: object) -> None:
    with open(sys.stdout.fileno(), "wb") as output:
        output.write(marshal.dumps(report))  # type: ignore[arg-type]


def _main(folder: str, root: str, fd: str | None = None) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    watcher = Watcher(int(fd) if fd else None)
    try:
        learn(store := Store(Path(folder)), os.fsencode(root), watcher)
    except (OSError, sqlite3.Error) as error:
        _report(str(error))
    else:
        _report((watcher.fd is not None, watcher.folders, watcher.skipped))
        store.db.execute("PRAGMA wal_checkpoint(PASSIVE)")


if __name__ == "__main__":
    _main(*sys.argv[1:])
