"""A new worktree's set-up command, and what the model is told of a worktree."""

import asyncio
import fcntl
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

from engine.errors import cause_of
from engine.process.piped import PipedChild
from engine.worktrees import places
from engine.worktrees.progress import ignored_in

TIME_LIMIT = 900  # seconds
_KEPT_BYTES, _SHOWN_LINES, _NAMED = 4000, 12, 12
_RETRY_TIME = 0.2


async def set_up(
    cwd: Path, command: str, environ: Mapping[str, str], tell: Callable[[str], None]
) -> str | None:
    """Runs it unless it has succeeded in this worktree before. Returns why it failed."""
    if not (tree := await asyncio.to_thread(_waiting, cwd)):
        return None
    with ExitStack() as held:
        held.callback(os.close, lock := os.open(tree, os.O_RDONLY))
        while not _take(lock):  # Another session is at it.
            await asyncio.sleep(_RETRY_TIME)
        if not await asyncio.to_thread(_waiting, cwd):
            return None
        tell(f"Setting up the worktree: {command}")
        before = await asyncio.to_thread(ignored_in, tree)
        failure = await _run(command, tree, environ)
        await asyncio.to_thread(_record, tree, before, done=not failure)
    if not failure:
        tell("The worktree is set up.")
    return failure


def describe(top: Path, objection: Callable[[Path], object]) -> str:
    """Empty unless it is a linked worktree. A file that may not be read is not named. Blocking."""
    if (main := places.main_of(top)) == top:
        return ""
    text = f"a git worktree of {main}. Work here, and leave that checkout alone."
    absent = (name for name in _ignored_once(main) if not os.path.lexists(top / name))
    if lacking := [name for name in absent if not objection(main / name)]:
        text += f" Ignored files that are only there: {', '.join(lacking[:_NAMED])}"
    return text


@lru_cache(maxsize=8)
def _ignored_once(main: Path) -> list[str]:
    """Those nearest the top come first, and caches are left out."""
    names = (n for n in ignored_in(main) if n.isprintable() and "cache" not in n.lower())
    return sorted(names, key=lambda name: (name.rstrip("/").count("/"), name))[: 4 * _NAMED]


def _waiting(cwd: Path) -> Path | None:
    tree = places.tree_of(cwd)
    return tree if tree and places.record_of(tree).needs_setup else None


def _take(lock: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


async def _run(command: str, tree: Path, environ: Mapping[str, str]) -> str | None:
    output = bytearray()

    def keep(data: bytes) -> None:
        output[:] = (output + data)[-_KEPT_BYTES:]

    variables = {**environ, "TILLER_MAIN_CHECKOUT": str(places.main_of(tree))}
    try:
        child = PipedChild(keep, keep)
        if not (
            status := await child.run(["sh", "-c", command], tree, variables, timeout=TIME_LIMIT)
        ):
            return None
        how = f"failed with status {status}"
    except TimeoutError:
        how = f"was stopped after {TIME_LIMIT // 60} minutes"
    except (OSError, ValueError) as error:
        how = f"could not be run ({cause_of(error)})"
    last = output.decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
    return "\n".join(
        [f"The worktree's set-up, `{command}`, {how}. A new session tries again.", *last]
    )


def _record(tree: Path, before: dict[str, int], *, done: bool) -> None:
    record = places.record_of(tree)
    record.given |= {n: time for n, time in ignored_in(tree).items() if before.get(n) != time}
    record.needs_setup = not done
    places.keep_record(tree, record)
