"""The branch and `git status`, for the model. Git takes no lock, and runs nothing untrusted."""

import asyncio
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from engine.config.consent import Consent
from engine.git import head_of, own_folder, stamp_of, top_of
from engine.session.step import Step

PATIENCE = 1  # seconds for which a request waits for a small repository's status
_SMALL_INDEX = 500_000  # bytes: some 5,000 files, whose status takes a few hundredths of a second
_HEAD_START = 0.5  # seconds, for a request to leave before a large repository's status begins
_TIME_LIMIT = 60
_MOST_BYTES = 1_000_000
# Finding renames reads, and may fetch, old contents. A submodule's files are not looked at.
_STATUS = (
    *("status", "--porcelain", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=normal", "--ignore-submodules=dirty", "--", "."),
)


class Checkout(NamedTuple):
    """What is known without running git."""

    top: Path
    branch: str | None  # None if only git can tell
    small: bool
    stamp: object  # differs once the index or HEAD has been written
    detached: bool


class Status(NamedTuple):
    entries: tuple[tuple[str, Path], ...] = ()  # each with git's two letters
    branch: str | None = None
    whole: bool = True
    problem: str | None = None


def find_checkout(cwd: Path) -> Checkout | None:
    """Blocking."""
    if (top := top_of(cwd)) is None:
        return None
    head, index = head_of(top), own_folder(top) / "index"
    small = not os.path.isfile(index) or os.path.getsize(index) <= _SMALL_INDEX
    branch = (head.branch or f"none (detached at {head.commit[:12]})") if head else None
    return Checkout(top, branch, small, stamp_of(top), bool(head and head.commit))


class GitStatus:
    """Git runs again only when something may have changed."""

    def __init__(self, step: Step, cwd: Path, environ: Mapping[str, str]) -> None:
        self._step, self._cwd, self._environ = step, cwd, environ
        self._stamp: object = None
        self._task: asyncio.Task[None] | None = None
        self._slow = False
        self.latest: Status | None = None  # None while git runs

    def refresh(self, checkout: Checkout, files_mark: int | None, consent: Consent) -> None:
        """`files_mark` stays the same while the files do, and is None if nothing watches them."""
        stamp = checkout.stamp, files_mark
        if files_mark is None or stamp != self._stamp:
            if self._task:
                self._task.cancel()
            self._stamp, self.latest = stamp, None
            self._task = self._step.spawn(self._run(checkout, consent))

    async def briefly(self, checkout: Checkout) -> None:
        """Waits for git only where nobody would notice."""
        if checkout.small and not self._slow:
            try:
                async with asyncio.timeout(PATIENCE):
                    await self.eventually()
            except TimeoutError:
                self._slow = True

    async def eventually(self) -> None:
        while self._task and not self._task.done():
            await asyncio.wait([self._task])

    async def _run(self, checkout: Checkout, consent: Consent) -> None:
        if not checkout.small:
            await asyncio.sleep(_HEAD_START)
        try:
            async with asyncio.timeout(_TIME_LIMIT):
                self.latest = await self._ask_git(checkout.top, consent)
        except TimeoutError:
            self.latest = Status(problem="git took too long")
        except Exception:
            self.latest = Status(problem="git cannot be run here")

    async def _ask_git(self, top: Path, consent: Consent) -> Status:
        from engine import repository
        from engine.process.git import INERT, OFFLINE, READ_ONLY, Git

        refused = await asyncio.to_thread(repository.untrusted, self._cwd, self._environ, consent)
        if (options := repository.overrides(refused)) is None:
            return Status(problem="the repository's settings are not trusted")
        git = Git(self._cwd, {**self._environ, **READ_ONLY, **OFFLINE}, (*INERT, *options))
        process = git.start(*_STATUS)
        try:
            return await asyncio.to_thread(_read, process, top)
        finally:
            process.kill()


def _read(process: subprocess.Popen[bytes], top: Path) -> Status:
    assert process.stdout
    with process:
        data = process.stdout.read(_MOST_BYTES)
    if (whole := len(data) < _MOST_BYTES) and process.returncode:
        return Status(problem="git cannot read the repository")
    heading, *lines = os.fsdecode(data).split("\0")[:-1]
    branch = heading.removeprefix("## ").removeprefix("No commits yet on ").partition("...")[0]
    return Status(tuple((line[:2], top / line[3:]) for line in lines), branch, whole)
