"""Keeping the stores of all folders within an age and a total size."""

import asyncio
import contextlib
import os
import shutil
import time

from engine.log.snapshots.git import Git, GitFailed, stores_dir
from engine.log.snapshots.records import saved_ids, taken_at

DAY = 24 * 60 * 60
LONGEST_KEPT = 30 * DAY
MOST_BYTES = 2_000_000_000


async def prune_if_due() -> None:
    stamp = stores_dir() / "pruned"
    if not stores_dir().is_dir() or (stamp.exists() and time.time() - stamp.stat().st_mtime < DAY):
        return
    stores = [Git(folder) for folder in stores_dir().iterdir() if folder.is_dir()]
    await _drop_until(stores, time.time() - LONGEST_KEPT)
    times = await asyncio.to_thread(
        lambda: sorted(taken_at(id) for git in stores for id in saved_ids(git))
    )
    while times and await asyncio.to_thread(_disk_usage) > MOST_BYTES:
        quarter = len(times) // 4
        await _drop_until(stores, times[quarter])
        del times[: quarter + 1]
    stamp.touch(0o600)


async def _drop_until(stores: list[Git], cutoff: float) -> None:
    for git in stores:
        ids = await asyncio.to_thread(saved_ids, git)
        if not ids or min(map(taken_at, ids)) <= cutoff:
            async with git.lock("objects"):
                if await asyncio.to_thread(_drop_refs, git, cutoff):
                    with contextlib.suppress(GitFailed):  # A damaged store must not stop the rest.
                        await git.run("prune", "--expire=now")


def _drop_refs(git: Git, cutoff: float) -> bool:
    """Whether the store is still there."""
    for id in saved_ids(git):
        if taken_at(id) <= cutoff:
            (git.refs / id).unlink()
    if saved_ids(git):
        return True
    (git.folder / "HEAD").unlink(missing_ok=True)
    shutil.rmtree(git.folder, ignore_errors=True)
    return False


def _disk_usage() -> int:
    total = 0
    for folder, _, names in os.walk(stores_dir()):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(os.path.join(folder, name)).st_blocks * 512
    return total
