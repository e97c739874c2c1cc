"""Removing a session's log, apart from what its forks inherit."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from engine import paths
from engine.errors import TillerError
from engine.log import files
from engine.log.codec import decode_entry
from engine.log.index.progress import stored_logs
from engine.log.replay import read_header
from engine.protocol.entries import Header


@dataclass(frozen=True)
class Remains:
    """A deleted session's log, of which forks need the first `needed` bytes."""

    id: str
    header: Header | None
    needed: int

    @property
    def path(self) -> Path:
        return files.ancestor_path(self.id)

    def lines(self) -> Iterator[tuple[bytes, bool]]:
        """Each with whether it is needed."""
        offset = 0
        with self.path.open("rb", buffering=1 << 20) as file:
            for line in file:
                yield line, offset < self.needed
                offset += len(line)

    def names(self, word: str) -> bool:
        """Whether the part that is needed does."""
        wanted = os.fsencode(word)
        return bool(self.needed) and any(needed and wanted in line for line, needed in self.lines())

    def trim(self) -> None:
        if not self.needed:
            self.path.unlink(missing_ok=True)
        elif self.needed < self.path.stat().st_size:
            os.truncate(self.path, self.needed)  # In place, since an open fork may be reading it.


def retire(id: str) -> None:
    """Take a session out of the list. The next deletion finishes what a kill now stops."""
    if not (log := files.log_path(id)).is_file():
        raise TillerError(f"There is no session {id}. `tiller sessions` lists them.")
    with log.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TillerError(f"Session {id} is open in a Tiller. Close it first.") from None
        log.replace(files.ancestor_path(id))


def find_remains() -> list[Remains]:
    """Those of every deleted session. Its subagents and iterations are retired on the way."""
    headers: dict[str, Header | None] = {}
    listed = set()
    for name in stored_logs(".jsonl", ".ancestor"):
        id, _, suffix = name.rpartition(".")
        headers[id] = None
        with contextlib.suppress(OSError):
            headers[id] = read_header(paths.sessions_dir() / name)
        listed |= {id} if suffix == "jsonl" else set()
    while True:
        tips = _tips(headers, listed)
        remains = {
            id: Remains(id, header, _end_of(id, tips[id]) if id in tips else 0)
            for id, header in headers.items()
            if id not in listed
        }
        # They are in no list, so they go with the last log that names them.
        children = [
            id
            for id in listed
            if (header := headers[id])
            and (owner := remains.get(header.owner_session_id or ""))
            and not owner.names(id)
        ]
        if not children:
            return list(remains.values())
        for id in children:
            files.log_path(id).replace(files.ancestor_path(id))
            listed.remove(id)


def _tips(headers: dict[str, Header | None], listed: set[str]) -> dict[str, set[str | None]]:
    """The entries at which each log was forked, by a listed session or an ancestor of one."""
    tips: dict[str, set[str | None]] = {}
    pending = list(listed)
    while pending:
        if (header := headers.get(pending.pop())) and (parent := header.parent_session_id):
            pending += [] if parent in tips else [parent]
            tips.setdefault(parent, set()).add(header.parent_tip_entry_id)
    return tips


def _end_of(id: str, tips: set[str | None]) -> int:
    """Of the last of these entries. A fork whose tip is not there reads all of the log."""
    end, wanted = 0, set(tips)
    with files.ancestor_path(id).open("rb", buffering=1 << 20) as file:
        for line in file:
            end += len(line)
            if entry := decode_entry(line):
                wanted.discard(entry.id)
            if not wanted:
                break
    return end
