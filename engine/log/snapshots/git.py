"""Running git on a store of our own, blind to the user's repository and settings."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from subprocess import PIPE

from engine import paths
from engine.errors import TillerError
from engine.git import complaint

_CONFIG = b"""\
[core]
repositoryformatversion = 0
fileMode = true
symlinks = true
protectNTFS = false
logAllRefUpdates = false
looseCompression = 1
fsync = none
[fastimport]
unpackLimit = 1000000000
[pack]
compression = 0
"""
# This file outranks every .gitattributes, so bytes are stored as they are.
_ATTRIBUTES = b"* -text -eol -crlf -filter -ident -working-tree-encoding\n"
_ISOLATION = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
# Git before 2.32 reads the global settings regardless. These would run programs or hide changes.
_OVERRIDES = ("fsmonitor=", f"hooksPath={os.devnull}", "ignoreStat=false", "ignoreCase=false")
_LOCK_RETRY_SECONDS = 0.01


class GitFailed(TillerError):
    pass


def stores_dir() -> Path:
    return paths.data_dir() / "snapshots"


class Git:
    """Objects stay loose, so that pruning never has to repack."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.refs = folder / "refs" / "snapshots"
        self._locks: list[int] = []

    def create(self) -> None:
        if not (self.folder / "HEAD").exists():
            paths.make_private(self.folder / "objects")
            paths.make_private(self.refs)
            paths.write_private(self.folder / "info" / "attributes", _ATTRIBUTES)
            paths.write_private(self.folder / "config", _CONFIG)
            paths.write_private(self.folder / "HEAD", b"ref: refs/heads/unborn\n")

    @contextlib.asynccontextmanager
    async def lock(self, name: str, *, shared: bool = False) -> AsyncIterator[None]:
        """Held against other sessions. The file is beside the store, which pruning may remove."""
        path = paths.make_private(self.folder.parent) / f"{self.folder.name}.{name}.lock"
        fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._locks.append(fd)
        try:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(_LOCK_RETRY_SECONDS)
            yield
        finally:
            self._locks.remove(fd)
            os.close(fd)

    async def run(self, *args: str, input: bytes = b"", work_tree: Path | None = None) -> bytes:
        return (await self.run_warned(*args, input=input, work_tree=work_tree))[0]

    async def run_warned(
        self, *args: str, input: bytes = b"", work_tree: Path | None = None, index: str = "index"
    ) -> tuple[bytes, bytes]:
        """Its output, and its warnings."""
        environ = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
        environ |= _ISOLATION | {
            "GIT_DIR": str(self.folder),
            "GIT_INDEX_FILE": str(self.folder / index),
            "GIT_WORK_TREE": str(work_tree or self.folder),
        }
        try:
            process = await asyncio.create_subprocess_exec(
                "git",
                *(word for each in _OVERRIDES for word in ("-c", f"core.{each}")),
                *args,
                cwd=work_tree or self.folder,
                env=environ,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                # If Tiller is killed, the locks last until this process has ended too.
                pass_fds=self._locks,
                start_new_session=True,
            )
        except (FileNotFoundError, PermissionError) as error:
            if error.filename != "git":
                raise
            raise GitFailed("git is not installed") from None
        try:
            output, errors = await process.communicate(input)
        except asyncio.CancelledError:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
            raise
        if process.returncode:
            raise GitFailed(f"git failed with “{complaint(errors, process.returncode)}”")
        return output, errors

    async def read(self, names: Sequence[str]) -> list[bytes | None]:
        """The contents of objects, with None for those that are not in the store."""
        if not names:
            return []
        output = await self.run("cat-file", "--batch", input="\n".join([*names, ""]).encode())
        return await asyncio.to_thread(_split_batch, output)


def _split_batch(output: bytes) -> list[bytes | None]:
    contents: list[bytes | None] = []
    at = 0
    while at < len(output):
        start = output.index(b"\n", at) + 1
        size = output[at:start].split()[-1]
        contents.append(output[start : start + int(size)] if size.isdigit() else None)
        at = start + int(size) + 1 if size.isdigit() else start
    return contents


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(names: Sequence[str]) -> bytes:
    return os.fsencode("\0".join([*names, ""]))
