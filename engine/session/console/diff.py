"""`/diff`: uncommitted changes or, where git follows none, what this session changed."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from engine import repository
from engine.config.consent import Consent
from engine.errors import TillerError
from engine.git import complaint
from engine.log.tree import Spot
from engine.process.git import INERT, OFFLINE, READ_ONLY, Git
from engine.process.piped import STDOUT, Capture, PipedChild
from engine.protocol.views import CommandResult
from engine.session.history.rewind import read_tree
from engine.session.session import Session

MAX_BYTES = 2_000_000
MAX_NEW_FILES = 200
_NOT_INSTALLED = (126, 127)
_UNFILTERED = "\\ This repository is not trusted, so its own filters were not run\n"
_PATCH = (
    "-p",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--src-prefix=a/",
    "--dst-prefix=b/",
)


class _NoRepository(Exception):
    pass


class Checkout:
    def __init__(self, cwd: Path, environ: Mapping[str, str], consent: Consent) -> None:
        self._cwd, self._environ = cwd, {**environ, **READ_ONLY}
        self._consent = consent
        self._overrides: list[str] = []

    async def uncommitted(self) -> str | None:
        """None if git does not follow this folder."""
        try:
            place = await self._git("rev-parse", "--is-inside-work-tree", "--show-prefix")
        except _NoRepository:
            return None
        inside, _, prefix = place.partition(b"\n")
        if inside != b"true":
            return None
        await asyncio.to_thread(self._disarm)
        # `git diff` would rewrite the index, under its lock, and run the hook for that.
        patch = await self._git("diff-index", *_PATCH, "-M", "--relative", await self._base(), "--")
        names = await self._git("ls-files", "-z", "--others", "--exclude-standard")
        new = names.split(b"\0")[:-1]
        for name in new[:MAX_NEW_FILES]:
            if len(patch) < MAX_BYTES:
                patch += await self._new_file(name)
        if not patch and prefix.strip() and await self._git("check-ignore", "."):
            return None
        text = patch[:MAX_BYTES].decode(errors="replace")
        whole = len(patch) < MAX_BYTES and len(new) <= MAX_NEW_FILES
        text += "" if whole else "\n\\ The rest is not shown\n"
        filtered = any(option.startswith("filter.") for option in self._overrides)
        return text + _UNFILTERED if text and filtered else text

    def _disarm(self) -> None:
        refused = repository.untrusted(self._cwd, self._environ, self._consent)
        if (options := repository.overrides(refused)) is None:
            raise TillerError(repository.refusal(refused))
        if refused:
            self._overrides, self._environ = options, self._environ | OFFLINE

    async def _base(self) -> str:
        """HEAD or, before the first commit, the empty tree."""
        head = await self._git("rev-parse", "--quiet", "--verify", "HEAD")
        return (head or await self._git("hash-object", "-t", "tree", "--stdin")).decode().strip()

    async def _new_file(self, name: bytes) -> bytes:
        path = os.fsdecode(name)
        if not os.path.isdir(self._cwd / path):  # a nested repository, or a link to a folder
            with suppress(TillerError):  # It is unreadable, or has just gone.
                operand = "./-" if path == "-" else path  # A lone dash is standard input.
                return await self._git("diff", *_PATCH, "--no-index", "--", os.devnull, operand)
        return b"New, and not shown: %b\n" % name

    async def _git(self, *args: str) -> bytes:
        """Status 1 is no failure: to these commands it means "none" or "they differ"."""
        git = Git(
            self._cwd, self._environ, (*INERT, "-c", "core.quotePath=false", *self._overrides)
        )
        output, said = Capture(MAX_BYTES), Capture(MAX_BYTES)

        def take(data: bytes) -> None:
            output(data)
            if output.lost:
                child.close_pipe(STDOUT)

        child = PipedChild(take, said, grace=0)
        try:
            status = await child.run(git.argv(*args), git.cwd, git.environ)
        except (FileNotFoundError, PermissionError):
            raise _NoRepository from None
        if status in (0, 1) or output.lost:
            return bytes(output.data)
        if status in _NOT_INSTALLED or b"fatal: not a git repository (or any" in said.data.lower():
            raise _NoRepository
        raise TillerError(f"Git cannot show the changes: {complaint(bytes(said.data), status)}")


def working_tree(session: Session, _: str) -> Callable[[], Awaitable[CommandResult]]:
    async def work() -> CommandResult:
        cwd, consent = session.project.cwd, session.project.consent
        text = await Checkout(cwd, session.launch.environ, consent).uncommitted()
        if text is None:
            changes = (await read_tree(session)).changes_since(Spot())
            text = await session.project.files.diff_since(changes) if changes else ""
        return CommandResult("output", text) if text else CommandResult("notice", "No changes.")

    return work
