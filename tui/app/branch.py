"""Keeps the name of the folder's git branch fresh, with no timer while nothing happens."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired

_REST = 0.5  # seconds between two looks


class BranchWatch:
    def __init__(self, changed: Callable[[], object]) -> None:
        self.name = ""
        self._changed = changed
        self._folder = ""
        self._wanted = False
        self._task: asyncio.Task[None] | None = None

    def look(self, folder: str) -> None:
        """For any sign of life: the session's state changed, or the user is back."""
        self._folder, self._wanted = folder, bool(folder)
        if self._wanted and not self._task:
            self._task = asyncio.create_task(self._keep_looking())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _keep_looking(self) -> None:
        try:
            while self._wanted:
                self._wanted = False
                name = await asyncio.to_thread(_branch, Path(self._folder))
                if name != self.name:
                    self.name = name
                    self._changed()
                await asyncio.sleep(_REST)
        finally:
            self._task = None


def _branch(folder: Path) -> str:
    """Blocking."""
    from engine import git

    if not (top := git.top_of(folder)):
        return ""
    if head := git.head_of(top):
        return head.branch or f"detached at {head.commit[:7]}"
    from engine.process.git import INERT, READ_ONLY, Git

    with suppress(OSError, TimeoutExpired):
        reader = Git(top, {**os.environ, **READ_ONLY}, INERT)
        return os.fsdecode(reader.output_within(2, "branch", "--show-current")).strip()
    return ""
