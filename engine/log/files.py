"""The names of a session's files. Only the log ends in `.jsonl`."""

import os
from pathlib import Path

from engine import paths
from engine.errors import TillerError


def new_id() -> str:
    return os.urandom(8).hex()


def _file(session_id: str, suffix: str) -> Path:
    if "/" in session_id or "\0" in session_id:
        raise TillerError(f"{session_id!r} is not a session id. `tiller sessions` lists them.")
    return paths.sessions_dir() / f"{session_id}{suffix}"


def log_path(session_id: str) -> Path:
    return _file(session_id, ".jsonl")


def ancestor_path(session_id: str) -> Path:
    """Where a deleted session's log stays for as long as forks need it."""
    return _file(session_id, ".ancestor")


def draft_path(session_id: str) -> Path:
    return _file(session_id, ".draft")


def journal_path(session_id: str) -> Path:
    """Exists while a turn runs, and holds what has streamed since the last item."""
    return _file(session_id, ".live")


def checkpoint_path(session_id: str) -> Path:
    return paths.cache_dir() / "checkpoints" / _file(session_id, ".msgpack").name


def sidecars(session_id: str) -> list[Path]:
    kinds = (draft_path, journal_path, checkpoint_path, paths.trace_path, paths.exports_path)
    return [of(session_id) for of in kinds]
