"""Writes another agent's session as a log, an entry at a time. Blocking."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Literal, NamedTuple

from engine import paths
from engine.errors import TillerError
from engine.imports import copies
from engine.imports.agents import AGENTS, conversation
from engine.imports.cleaning import Cleaner
from engine.imports.pieces import Found
from engine.imports.records import Losses
from engine.log import files
from engine.log.codec import encode_entry
from engine.log.replay import Lineage
from engine.log.store import now_ms
from engine.protocol import entries as e
from engine.protocol.items import SystemItem


class Outcome(NamedTuple):
    session_id: str
    how: Literal["new", "extended", "unchanged"]
    left_out: list[str]


def import_session(found: Found, environ: Mapping[str, str]) -> Outcome:
    """It becomes the latest session of its folder."""
    try:
        with paths.locked(paths.data_dir() / "import.lock"):
            same, behind = copies.compare(found)
            if same:
                os.utime(files.log_path(same.id))
                outcome = Outcome(same.id, "unchanged", [])
            else:
                outcome = (behind and _extend(found, behind, environ)) or _create(found, environ)
            copies.remember(found, outcome.session_id)
    except OSError as error:
        raise TillerError(
            f"Cannot write to {paths.sessions_dir()}: {error.strerror}. Nothing was imported. "
            "Free some space or make that folder writable, then try again."
        ) from None
    return outcome


def _create(found: Found, environ: Mapping[str, str]) -> Outcome:
    id, losses = copies.next_id(found), Losses()
    header = e.Header(
        format_version=e.FORMAT_VERSION,
        session_id=id,
        created_at_ms=now_ms(),
        cwd=_folder(found),
        masked=True,
    )
    # The system prompt takes the empty item's place, once it is known which model goes on.
    opening = (e.HeaderWritten(header), e.ItemAdded(SystemItem("")))
    # It has its name only once it is whole. Under the lock, one scratch file serves all imports.
    scratch = paths.make_private(paths.sessions_dir()) / ".importing"
    try:
        with open(scratch, "wb", opener=paths.private_opener) as file:
            leaf = _write(file, iter(opening), None)
            _write(file, _entries(found, None, losses, environ), leaf)
            os.fsync(file.fileno())
        scratch.replace(files.log_path(id))
    finally:
        scratch.unlink(missing_ok=True)
    paths.sync_path(scratch.parent)
    return Outcome(id, "new", losses.told())


def _extend(found: Found, copy: copies.Copy, environ: Mapping[str, str]) -> Outcome | None:
    """None if the copy is in use."""
    losses, path = Losses(), files.log_path(copy.id)
    with path.open("ab", buffering=0) as log, tempfile.TemporaryFile(dir=path.parent) as added:
        try:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        if copies.read_copy(copy.id) != copy:
            return None
        leaf, size = None, path.stat().st_size
        for entry, _ in Lineage(copy.id).entries():
            leaf = entry.id
        _write(added, _entries(found, copy.digest, losses, environ), leaf)
        added.seek(0)
        try:
            with open(log.fileno(), "ab", closefd=False) as buffered:
                shutil.copyfileobj(added, buffered)
            os.fsync(log.fileno())
        except BaseException:
            with contextlib.suppress(OSError):
                log.truncate(size)
            raise
    return Outcome(copy.id, "extended", losses.told())


def _folder(found: Found) -> str | None:
    return os.path.realpath(found.cwd) if found.cwd and "\0" not in found.cwd else None


def _entries(
    found: Found, after: str | None, losses: Losses, environ: Mapping[str, str]
) -> Iterator[e.Payload]:
    """With a fingerprint, only what comes `after` it."""
    agent, folder = AGENTS[found.agent], _folder(found)
    cleaner, fingerprint = Cleaner(Path(folder) if folder else None, environ), copies.Fingerprint()
    begun, has_items = after is None, False
    for payload in conversation(found, losses):
        before = str(fingerprint)
        fingerprint.add(payload)
        if begun := begun or (before == after and str(fingerprint) != after):
            has_items = has_items or isinstance(payload, e.ItemAdded)
            if not (after and isinstance(payload, e.Renamed)):
                yield cleaner.clean(payload)
    if not (begun if after else has_items):
        reasons = " ".join(losses.told()) or "It is empty, or was changed meanwhile."
        raise TillerError(f"No message of {agent}'s session {found.id} could be read. {reasons}")
    text = "\n".join([f"Its session there is {found.id}.", *losses.told()])
    yield cleaner.clean(e.Noted(f"Imported from {agent}", text))
    yield e.Imported(found.agent, found.id, str(fingerprint))


def _write(file: IO[bytes], payloads: Iterator[e.Payload], leaf: str | None) -> str | None:
    for payload in payloads:
        entry = e.Entry(id=files.new_id(), parent_id=leaf, ts_ms=now_ms(), payload=payload)
        file.write(encode_entry(entry)[1])
        leaf = entry.id
    file.flush()
    return leaf
