"""The sessions that were made from another agent's, and how each compares with it now."""

import contextlib
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from engine import paths
from engine.errors import TillerError
from engine.imports.agents import conversation
from engine.imports.pieces import Found
from engine.imports.records import Losses
from engine.log import files
from engine.log.codec import decode_entry
from engine.protocol import entries as e
from engine.protocol.items import AssistantItem, ToolResultsItem, UserItem

_OF_OPENING = (e.SettingSet, e.ModeSet, e.Terms, e.Renamed)


class Fingerprint:
    """Of a conversation so far. It leaves out what a later release might read differently."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def __str__(self) -> str:
        return self._hash.hexdigest()[:16]

    def add(self, payload: e.Payload) -> None:
        said: object
        match payload:
            case e.ItemAdded(UserItem(text) as item) if item.typed:
                said = text
            case e.ItemAdded(AssistantItem() as item):
                said = [item.text, *(call.id for call in item.calls)]
            case e.ItemAdded(ToolResultsItem(results)):
                said = [result.outcome for result in results]
            case e.ItemAdded() | e.Compacted() | e.Superseded():
                said = None
            case _:
                return
        self._hash.update(json.dumps(said).encode())


class Copy(NamedTuple):
    id: str
    digest: str  # the fingerprint of what was imported
    used: bool  # it has gone on in Tiller since


def _stem(found: Found) -> str:
    """Copies are named after their source, so they are found without opening any log."""
    return hashlib.sha256(json.dumps([found.agent, found.id]).encode()).hexdigest()[:13]


def _stored(found: Found, suffix: str) -> list[Path]:
    return sorted(paths.sessions_dir().glob(f"{_stem(found)}???{suffix}"))


def next_id(found: Found) -> str:
    taken = {path.stem for path in _stored(found, ".*")}
    return next(id for n in range(4096) if (id := f"{_stem(found)}{n:03x}") not in taken)


def read_copy(id: str) -> Copy:
    digest, used = "", files.draft_path(id).exists()
    since = False
    with files.log_path(id).open("rb") as file:
        for line in file:
            if since and b'"imported"' not in line:
                continue
            entry = decode_entry(line)
            if entry and isinstance(entry.payload, e.Imported):
                digest, since = entry.payload.digest, False
            elif not (entry and isinstance(entry.payload, _OF_OPENING)):
                since = True
    return Copy(id, digest, used or since)


class Comparison(NamedTuple):
    same: Copy | None = None  # it has all that the source has
    behind: Copy | None = None  # it has the start of that, and nothing else


def compare(found: Found) -> Comparison:
    if not (copies := [read_copy(path.stem) for path in _stored(found, ".jsonl")]):
        return Comparison()
    unused = {copy.digest: copy for copy in copies if not copy.used}
    fingerprint, behind = Fingerprint(), None
    for payload in conversation(found, Losses()):
        behind = unused.get(str(fingerprint), behind)
        fingerprint.add(payload)
    same = next((copy for copy in reversed(copies) if copy.digest == str(fingerprint)), None)
    return Comparison(same, behind)


def current_copies(sessions: Iterable[Found]) -> dict[Found, str]:
    """The ids of the copies that are up to date. A source is read once for each change of it."""
    stems = {path.stem[:-3] for path in paths.sessions_dir().glob("*.jsonl")}
    current = {}
    for found in (each for each in sessions if _stem(each) in stems):
        with contextlib.suppress(TillerError, OSError):
            if (id := _recalled(found)) is None:
                same = compare(found).same
                remember(found, id := same.id if same else "")
            if id:
                current[found] = id
    return current


def _memo(found: Found) -> Path:
    return paths.cache_dir() / "imports" / _stem(found)


def remember(found: Found, id: str) -> None:
    """That this copy is up to date, or with no id that none is."""
    with contextlib.suppress(OSError):
        paths.write_private(_memo(found), f"{found.updated_at_ms} {found.size}:{id}".encode())


def _recalled(found: Found) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        version, _, id = _memo(found).read_text().partition(":")
        if version == f"{found.updated_at_ms} {found.size}":
            return id if not id or files.log_path(id).exists() else None
    return None
