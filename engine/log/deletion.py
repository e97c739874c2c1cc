"""Deleting a session's files without breaking its forks."""

import contextlib
import fcntl

from engine import paths
from engine.errors import TillerError
from engine.log import files
from engine.log.index.progress import stored_logs
from engine.log.replay import read_header


def remove_log(id: str) -> None:
    log, kept = files.log_path(id), files.ancestor_path(id)
    if not log.is_file():
        raise TillerError(f"There is no session {id}. `tiller sessions` lists them.")
    with log.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TillerError(f"Session {id} is open in a Tiller. Close it first.") from None
        # In this order, a kill at any point leaves the forks whole.
        log.replace(kept)
    for sidecar in paths.sessions_dir().iterdir():
        if sidecar.stem == id and sidecar not in (log, kept) and sidecar.is_file():
            sidecar.unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        files.checkpoint_path(id).unlink()
    _remove_unneeded_ancestors()


def _remove_unneeded_ancestors() -> None:
    folder, logs = paths.sessions_dir(), stored_logs(".jsonl", ".ancestor")
    pending = [name for name in logs if name.endswith(".jsonl")]
    unneeded = logs.keys() - pending
    owners: dict[str, str] = {}
    while pending and unneeded:
        with contextlib.suppress(OSError):
            path = folder / pending.pop()
            # Another process may have deleted this one since the folder was read.
            header = read_header(path if path.exists() else files.ancestor_path(path.stem))
            if header and header.owner_session_id:
                owners[path.stem] = f"{header.owner_session_id}.ancestor"
            parent = header and header.parent_session_id
            if parent and (name := f"{parent}.ancestor") in unneeded:
                unneeded.remove(name)
                pending.append(name)
    # Subagents and iterations are in no list, so they go with the last log that names them.
    for id in (id for id, owner in owners.items() if owner in unneeded):
        for path in (files.journal_path(id), files.checkpoint_path(id), files.log_path(id)):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                path.unlink()
    for name in unneeded:
        (folder / name).unlink(missing_ok=True)
