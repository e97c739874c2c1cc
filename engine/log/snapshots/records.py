"""A snapshot is a commit. Its message says what was seen, and its tree keeps the contents."""

import asyncio
import json
import os
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from engine.errors import TillerError
from engine.log.snapshots.disk import Version
from engine.log.snapshots.git import Git

_ID = re.compile(r"\d+-[0-9a-f]+")


class SnapshotGone(TillerError):
    def __init__(self) -> None:
        super().__init__(
            "The file snapshots of that point were pruned, or taken in another folder. "
            "The conversation alone can still be rewound."
        )


@dataclass
class Snapshot:
    """Of the whole folder if it has a `tree`, else of `files`. Paths outside it are absolute."""

    tree: str | None = None
    left_out: list[str] = field(default_factory=list)  # files and folders that were there, unkept
    files: dict[str, Version | None] = field(default_factory=dict)

    @cached_property
    def _left_out(self) -> frozenset[str]:
        return frozenset(self.left_out)

    def saw(self, path: str) -> bool:
        """Whether a path that is missing from `tree` was missing from the folder."""
        while path and path not in self._left_out:
            path = path.rpartition("/")[0]
        return not path


def taken_at(id: str) -> float:
    return int(id.partition("-")[0]) / 1000


def saved_ids(git: Git) -> list[str]:
    return [ref.name for ref in git.refs.glob("*") if _ID.fullmatch(ref.name)]


async def save(git: Git, snapshot: Snapshot, contents: Iterable[bytes] = ()) -> str:
    id = f"{time.time_ns() // 1_000_000}-{os.urandom(4).hex()}"
    # The standard library's JSON can carry file names that are not UTF-8.
    message = json.dumps([snapshot.tree, snapshot.left_out, snapshot.files]).encode()
    stream = [f"commit refs/snapshots/{id}\ncommitter Tiller <> 0 +0000\n".encode(), _data(message)]
    if snapshot.tree:
        stream.append(f"M 040000 {snapshot.tree} folder\n".encode())
    for number, content in enumerate(contents):
        stream += (b"M 100644 inline %d\n" % number, _data(content))
    await git.run("fast-import", "--quiet", "--done", input=b"".join([*stream, b"done\n"]))
    return id


async def load(git: Git, ids: Sequence[str]) -> dict[str, Snapshot]:
    if not all(map(_ID.fullmatch, ids)):
        raise SnapshotGone
    commits = await git.read([f"refs/snapshots/{id}" for id in ids])
    return await asyncio.to_thread(lambda: dict(zip(ids, map(_parse, commits), strict=True)))


def _parse(commit: bytes | None) -> Snapshot:
    if commit is None:
        raise SnapshotGone
    tree, left_out, files = json.loads(commit.partition(b"\n\n")[2])
    return Snapshot(tree, left_out, {path: kept and Version(*kept) for path, kept in files.items()})


async def contents(git: Git, versions: Iterable[Version]) -> dict[str, bytes]:
    """By object id."""
    oids, found = list({version.oid for version in versions}), {}
    for oid, content in zip(oids, await git.read(oids), strict=True):
        if content is None:
            raise SnapshotGone
        found[oid] = content
    return found


def _data(content: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(content), content)
