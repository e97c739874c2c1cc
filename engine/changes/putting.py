"""Giving files other contents, if they are still as they were read. Blocking."""

import io
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from engine.changes.listing import Side, git_mode, on_disk
from engine.errors import TillerError
from engine.snapshots.versions import behind_link
from engine.writing import make_folder, sync_names, write_file


class Put(NamedTuple):
    name: str
    path: bytes
    now: Side | None
    target: Side | None


def put_all(puts: Sequence[Put]) -> None:
    """Nothing is removed until all else is written."""
    for put in puts:
        found = on_disk(put.path)
        if (found and found.id) != (put.now and put.now.id):
            raise TillerError(f"{put.name} has changed since, so it stays as it is.")
        if behind_link(put.path):
            raise TillerError(
                f"A folder of {put.name} is now a symbolic link, so it stays as it is."
            )
    for put in sorted(puts, key=lambda put: put.target is None):
        try:
            _write(put)
            sync_names([put.path])
        except OSError as error:
            raise TillerError(f"Cannot write {put.name}: {error.strerror}.") from None


def _write(put: Put) -> None:
    _, path, now, target = put
    if now and (not target or stat.S_ISLNK(target.mode)):
        os.unlink(path)
    if not target:
        return
    assert target.data is not None
    make_folder(Path(os.fsdecode(path)).parent)
    if stat.S_ISLNK(target.mode):
        os.symlink(target.data, path)
        return
    mode: int | None = stat.S_IMODE(target.mode)
    if now and stat.S_ISREG(now.mode):  # Who may read it stays as it is.
        kept = stat.S_IMODE(now.mode) & ~0o111
        runs = (kept & 0o444) >> 2 if target.mode & stat.S_IXUSR else 0
        mode = None if git_mode(now) == git_mode(target) else kept | runs
    write_file(Path(os.fsdecode(path)), io.BytesIO(target.data), mode=mode, sync_name=False)
