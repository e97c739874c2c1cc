"""Snapshots of one folder's files, and undoing the changes between them."""

import asyncio
import contextlib
import hashlib
import os
import time
from collections.abc import AsyncIterator, Collection, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal
from urllib.parse import unquote_to_bytes

from engine.errors import TillerError
from engine.log.snapshots import diffs, disk, folder, pruning, records
from engine.log.snapshots.git import Git, GitFailed, stores_dir
from engine.log.snapshots.records import Snapshot
from engine.log.snapshots.undo import Change, Undo, work_out
from engine.protocol.views import FileChange

__all__ = ["Change", "FileStore", "SnapshotSkipped"]

LARGEST_TARGET = 100_000_000
_TOO_LARGE_SECONDS = 600  # until a folder that was over a limit is measured again
_URI = "file://"


class SnapshotSkipped(TillerError):
    """The change can go ahead, but cannot be undone."""


class FileStore:
    """Calls run one at a time, in the order in which they were made."""

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._turn = asyncio.Lock()
        self._too_large: tuple[str, float] = ("", 0)  # why, and until when

    @cached_property
    def _root(self) -> Path:
        return Path(os.path.realpath(self._cwd))

    @cached_property
    def _git(self) -> Git:
        return Git(stores_dir() / hashlib.sha256(bytes(self._root)).hexdigest()[:24])

    async def snapshot(self, targets: Sequence[Path] | None) -> str:
        """Keep these files, ignored or not, or with None all that the folder does not ignore."""
        async with self._open(SnapshotSkipped, "Changes to files cannot be rewound") as git:
            if targets is None:
                return await records.save(git, await self._capture_folder())
            return await records.save(git, *await asyncio.to_thread(self._capture_files, targets))

    async def plan(self, changes: Sequence[Change]) -> list[FileChange]:
        """What undoing these changes, given oldest first, would do."""
        return await self._compare(changes, forwards=False)

    async def diff_since(self, changes: Sequence[Change]) -> str:
        """A unified diff of the files that these changes touched, from before them to now."""
        return "".join(file.diff for file in await self._compare(changes, forwards=True))

    def resolve(self, change: FileChange) -> Path:
        if change.path.startswith(_URI):
            return Path(os.fsdecode(unquote_to_bytes(change.path.removeprefix(_URI))))
        return self._root / change.path

    async def restore(self, changes: Sequence[Change], paths: Collection[str]) -> None:
        """Carry out the plan for these of its paths."""
        if not (wanted := set(paths)):
            return
        async with self._open(TillerError, "Cannot restore the files") as git:
            undos = await work_out(git, self._root, changes, self._capture_folder)
            targets = {path: undos[path].target for path in undos if self._label(path) in wanted}
            contents = await records.contents(git, filter(None, targets.values()))
            await asyncio.to_thread(self._put_back, targets, contents)

    async def prune(self) -> None:
        """Drop old snapshots, of every folder. Does nothing if that was done within a day."""
        with contextlib.suppress(OSError):
            await pruning.prune_if_due()

    @contextlib.asynccontextmanager
    async def _open(self, failure: type[TillerError], consequence: str) -> AsyncIterator[Git]:
        try:
            async with self._turn, self._git.lock("objects", shared=True):
                self._git.create()
                yield self._git
        except GitFailed as error:
            raise failure(f"{consequence}: {error}.") from None
        except OSError as error:
            raise failure(f"{consequence}: {error.strerror} ({error.filename!r}).") from None

    async def _compare(self, changes: Sequence[Change], *, forwards: bool) -> list[FileChange]:
        if not changes:
            return []
        async with self._open(TillerError, "Cannot compare the files") as git:
            undos = await work_out(git, self._root, changes, self._capture_folder)
            shown = islice(undos.values(), diffs.MOST_FILES)
            contents = await records.contents(git, (undo.target for undo in shown if undo.target))
            return await asyncio.to_thread(self._describe, undos, contents, forwards)

    async def _capture_folder(self) -> Snapshot:
        reason, until = self._too_large
        if time.monotonic() >= until:
            try:
                return await folder.capture(self._git, self._root)
            except folder.TooLarge as error:
                reason = str(error)
                self._too_large = (reason, time.monotonic() + _TOO_LARGE_SECONDS)
        raise SnapshotSkipped(
            f"What shell commands change cannot be rewound: this folder {reason}. Edits still "
            "can. Start Tiller in a smaller folder, or add the bulk to .gitignore."
        )

    def _capture_files(self, targets: Sequence[Path]) -> tuple[Snapshot, list[bytes]]:
        snapshot, contents = Snapshot(), []
        # An edit changes what a link points to, and a restore may change the link itself.
        spellings = (os.path.abspath, os.path.realpath)
        for path in {Path(spell(self._root / each)) for each in targets for spell in spellings}:
            name = str(path.relative_to(self._root) if self._root in path.parents else path)
            snapshot.files[name] = None
            if mode := disk.mode_of(path):
                if path.lstat().st_size > LARGEST_TARGET:
                    raise SnapshotSkipped(
                        f"This change cannot be rewound: {self._label(name)} is larger than "
                        f"{LARGEST_TARGET // 1_000_000} MB."
                    )
                contents.append(disk.content_of(path, mode))
                snapshot.files[name] = disk.name_content(mode, contents[-1])
        return snapshot, contents

    def _label(self, path: str) -> str:
        """A name that is not printable text travels as a URI, which `resolve` reads back."""
        return path if path.isprintable() else (self._root / path).as_uri()

    def _describe(
        self, undos: dict[str, Undo], contents: dict[str, bytes], forwards: bool
    ) -> list[FileChange]:
        described = []
        for number, (path, undo) in enumerate(undos.items()):
            label, diff = self._label(path), ""
            if number < diffs.MOST_FILES:
                target = contents[undo.target.oid] if undo.target else b""
                diff = diffs.preview(self._root / path, label, undo, target, forwards=forwards)
            described.append(FileChange(label, _action(undo), diff, undo.edited_by_user))
        return described

    def _put_back(
        self, targets: dict[str, disk.Version | None], contents: dict[str, bytes]
    ) -> None:
        failures = []
        # Deletions go first: a file may stand where a folder has to be, or the reverse.
        for path, target in sorted(targets.items(), key=lambda pair: pair[1] is not None):
            try:
                if target:
                    disk.put(self._root / path, target.mode, contents[target.oid])
                else:
                    (self._root / path).unlink(missing_ok=True)
            except OSError as error:
                failures.append(f"{self._label(path)} ({error.strerror})")
        for path in (path for path, target in targets.items() if target is None):
            disk.remove_empty_folders(self._root / path, self._root)
        if failures:
            more = f" and {len(failures) - 5} more" if len(failures) > 5 else ""
            raise TillerError(
                f"Could not restore {', '.join(failures[:5])}{more}. Any other files were restored."
            )


def _action(undo: Undo) -> Literal["restore", "create", "delete"]:
    if undo.target is None:
        return "delete"
    return "restore" if undo.latest else "create"
