"""Earlier prompts, shared by all sessions, oldest first.

A line is the JSON list of a prompt and the session that it was written in, or a prompt alone.
"""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from engine import paths

MAX_ENTRIES = 1000
MAX_FILE_BYTES = 2_000_000  # past this, the older half goes
MAX_ENTRY_BYTES = 500_000  # a larger prompt is remembered until Tiller exits


class History:
    """A convenience, so a file that cannot be read or written never gets in the way."""

    def __init__(self) -> None:
        self.session_id = ""  # of the prompts that are added
        self._stored: list[str] = []
        self._version: object = None  # of the file, when it was read
        self._added: list[tuple[str, str, bool]] = []  # text, session, and whether it was stored

    def entries(self) -> list[str]:
        """Each prompt once, oldest first. This process's own are always the newest."""
        with suppress(OSError):
            if (version := paths.stamp(_path())) != self._version:
                lines = _path().read_bytes().split(b"\n")[-2 * MAX_ENTRIES :]
                self._stored = [entry[0] for entry in map(_read, lines) if entry]
                self._version, left = version, set(self._stored)
                # What has left the file may have been deleted with its session.
                self._added = [each for each in self._added if each[0] in left or not each[2]]
        own = [text for text, _, _ in self._added]
        return list(dict.fromkeys(reversed(self._stored + own)))[:MAX_ENTRIES][::-1]

    def add(self, text: str) -> None:
        session_id = self.session_id
        if not text.strip() or self._added[-1:] == [(text, session_id, True)]:
            return
        stored = False
        # The break comes first, so that a line cut short by a kill cannot swallow this one.
        line = f"\n{json.dumps([text, session_id] if session_id else text)}".encode()
        if len(line) <= MAX_ENTRY_BYTES:
            with suppress(OSError), paths.locked(_path().with_suffix(".lock")):
                paths.append_private(_path(), line, MAX_FILE_BYTES)
                stored = True
        self._added = [*self._added[-MAX_ENTRIES:], (text, session_id, stored)]


def forget(sessions: Collection[str], is_theirs: Callable[[str], bool]) -> list[str]:
    """Remove these sessions' prompts, and give them. `is_theirs` judges those that name none."""
    if not (path := _path()).is_file():
        return []
    kept, gone = [], []
    with paths.locked(path.with_suffix(".lock")):
        for line in path.read_bytes().split(b"\n"):
            if entry := _read(line):  # A torn line is nobody's, and is never offered.
                text, session = entry
                if session in sessions if session else is_theirs(text):
                    gone.append(text)
                else:
                    kept.append(b"\n" + line)
        paths.write_private(path, b"".join(kept))
    return gone


def _path() -> Path:
    return paths.data_dir() / "history.jsonl"


def _read(line: bytes) -> tuple[str, str] | None:
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case str(text):
                return text, ""
            case [str(text), str(session)]:
                return text, session
    return None
