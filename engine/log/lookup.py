"""From `--continue` and `--resume` to a session id."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from engine import paths
from engine.errors import UsageError
from engine.log import files
from engine.log.index.progress import stored_logs
from engine.log.replay import read_header
from engine.protocol.entries import Header
from engine.surrogates import well_formed


def _mentions(path: Path, word: bytes) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return any(word in line for line in file)
    return False


def _holds_jobs(path: Path) -> bool:
    """It is open in some process, and jobs came along to it."""
    if _mentions(path, b'"jobs"'):
        with contextlib.suppress(OSError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


def _of_folder(cwd: Path) -> Iterator[tuple[Path, Header]]:
    logs = stored_logs(".jsonl")
    for name in sorted(logs, key=lambda name: (logs[name].st_mtime_ns, name), reverse=True):
        with contextlib.suppress(OSError):
            header = read_header(path := paths.sessions_dir() / name)
            if header and header.cwd == well_formed(str(cwd)) and not header.owner_session_id:
                yield path, header


def latest_loop(cwd: Path) -> str:
    """Chats that were begun since do not hide it."""
    for path, _ in _of_folder(cwd):
        if _mentions(path, b'"loop_started"'):
            return path.stem
    raise UsageError(
        f"There is no loop to continue in {cwd}. For one that ran in a worktree, "
        "add --worktree NAME. For one in another folder, use --resume ID."
    )


def latest_session(cwd: Path) -> str:
    for path, header in _of_folder(cwd):
        begun = header.parent_session_id or files.draft_path(path.stem).exists()
        if begun or _mentions(path, b'"item"') or _holds_jobs(path):
            return path.stem
    raise UsageError(
        f"There is no session to continue in {cwd}. "
        "Run `tiller` to start one, or `tiller --resume` to pick one from another folder."
    )


def find_session(query: str) -> str:
    """By id, else by name, else by the start of an id."""
    query = query.strip()
    if query and "/" not in query and len(query) < 200 and files.log_path(query).is_file():
        return query
    from engine.log.listing import list_sessions

    rows, wanted = list_sessions(), query.casefold()
    named = [row for row in rows if (row.name or "").casefold() == wanted]
    found = query and (named or [row for row in rows if row.id.casefold().startswith(wanted)])
    if not found:
        raise UsageError(
            f"No session is named {query!r} or has an id that starts so. "
            "`tiller sessions` lists them, and `tiller --resume` opens a picker.",
            "no_such_session",
        )
    if len(found) > 1:
        some = ", ".join(f"{row.id} ({row.name or row.title})" for row in found[:5])
        raise UsageError(f"{query!r} fits {len(found)} sessions: {some}. Give more of the id.")
    return found[0].id
