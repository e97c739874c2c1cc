"""Earlier prompts, shared by all sessions: one JSON string a line, oldest first."""

import json
from contextlib import suppress
from pathlib import Path

from engine import paths

MAX_ENTRIES = 1000
MAX_FILE_BYTES = 2_000_000  # past this, the older half goes
MAX_ENTRY_BYTES = 500_000  # a larger prompt is remembered until Tiller exits


class History:
    """A convenience, so a file that cannot be read or written never gets in the way."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._stored: list[str] | None = None
        self._added: list[str] = []

    def entries(self) -> list[str]:
        """Each prompt once, oldest first. This process's own are always the newest."""
        if self._stored is None:
            self._stored = self._load()
        newest_first = list(dict.fromkeys(reversed(self._stored + self._added)))
        return newest_first[:MAX_ENTRIES][::-1]

    def add(self, text: str) -> None:
        if not text.strip() or self._added[-1:] == [text]:
            return
        self._added = [*self._added[-MAX_ENTRIES:], text]
        # The break comes first, so that a line cut short by a kill cannot swallow this one.
        if len(line := f"\n{json.dumps(text)}".encode()) <= MAX_ENTRY_BYTES:
            with suppress(OSError):
                self._append(line)

    def _file(self) -> Path:
        return self._path or paths.data_dir() / "history.jsonl"

    def _append(self, line: bytes) -> None:
        path = self._file()
        with paths.locked(path.with_suffix(".lock")):
            with open(path, "ab", opener=paths.private_opener) as file:
                file.write(line)
            if path.stat().st_size > MAX_FILE_BYTES:
                newer = path.read_bytes()[-MAX_FILE_BYTES // 2 :]
                paths.write_private(path, newer.partition(b"\n")[2])

    def _load(self) -> list[str]:
        try:
            lines = self._file().read_bytes().split(b"\n")
        except OSError:
            return []
        entries = []
        for line in lines[-2 * MAX_ENTRIES :]:
            with suppress(ValueError):
                if isinstance(entry := json.loads(line), str):
                    entries.append(entry)
        return entries
