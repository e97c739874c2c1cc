"""From `--continue` and `--resume` to a session id."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from engine import paths
from engine.errors import UsageError
from engine.log import files
from engine.log.replay import read_header
from engine.protocol.entries import Header
from engine.surrogates import well_formed


def _newest_first() -> list[Path]:
    dated = []
    for path in paths.sessions_dir().glob("*.jsonl"):
        with contextlib.suppress(OSError):
            dated.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(dated, reverse=True)]


def _has_content(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b'"item"' in line for line in file) or files.draft_path(path.stem).exists()


def _has_loop(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b'"loop_started"' in line for line in file)


def _of_folder(cwd: Path) -> Iterator[tuple[Path, Header]]:
    for path in _newest_first():
        with contextlib.suppress(OSError):
            header = read_header(path)
            if header and header.cwd == well_formed(str(cwd)) and not header.owner_session_id:
                yield path, header


def latest_loop(cwd: Path) -> str:
    """Chats that were begun since do not hide it."""
    for path, _ in _of_folder(cwd):
        with contextlib.suppress(OSError):
            if _has_loop(path):
                return path.stem
    raise UsageError(
        f"There is no loop to continue in {cwd}. For one that ran in a worktree, "
        "add --worktree NAME. For one in another folder, use --resume ID."
    )


def latest_session(cwd: Path) -> str:
    for path, header in _of_folder(cwd):
        with contextlib.suppress(OSError):
            if header.parent_session_id or _has_content(path):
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
