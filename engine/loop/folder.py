"""The files that a loop shares with its iterations.

They lie in the project, where the sandbox lets commands write. So anything may have been put in
their place, and Tiller follows no link to them. It keeps copies, in case they are deleted.
"""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from engine import paths
from engine.errors import TillerError
from engine.loop import emitting
from engine.loop.memories import MEMORIES_FILE, MEMORIES_VARIABLE, Memory, parse_memories
from engine.loop.programs import install_ralph, install_tiller
from engine.loop.tasks import TASKS_VARIABLE, Task, parse_tasks
from engine.tools.permissions.policy import SCRATCHPAD_VARIABLE
from engine.tools.workspace import real

MAX_READ_BYTES = 1_000_000


class LoopFolder:
    def __init__(self, cwd: Path, loop_id: str) -> None:
        self._path = paths.loop_dir(cwd, loop_id)
        self.scratchpad = self._path / "scratchpad.md"
        self.prompt = self._path / "prompt.md"
        self._tasks = self._path / "tasks.jsonl"
        self._cwd, self._spares = real(cwd), paths.loop_spares(loop_id)
        self._memories = self._cwd / MEMORIES_FILE
        self._held: dict[Path, tuple[BinaryIO, object]] = {}

    def prepare(self, iteration: int, environ: Mapping[str, str], *, ralph: bool) -> dict[str, str]:
        """Make whatever is missing. Returns the variables for that iteration's commands."""
        self.keep(iteration)
        for path in self._shared(iteration):
            if path.is_symlink():
                raise TillerError(f"{path} has been made a link. Remove the link.")
            self._open(path, os.O_WRONLY).close()
        # Not the previous iteration's: that its events were taken may not be on disk yet.
        for folder in (self._path, self._spares):
            for old in folder.glob(f"{self._events(iteration - 2).name}*"):
                old.unlink()
        return {
            emitting.EVENTS_VARIABLE: str(self._events(iteration)),
            SCRATCHPAD_VARIABLE: str(self.scratchpad),
            TASKS_VARIABLE: str(self._tasks),
            MEMORIES_VARIABLE: str(self._memories),
            "PATH": f"{install_tiller().parent}{os.pathsep}{environ.get('PATH', os.defpath)}",
            **({"RALPH_BIN": str(install_ralph())} if ralph else {}),
        }

    def keep(self, iteration: int) -> None:
        """Put back what was deleted, as `git clean -fdx` does, and copy what has changed."""
        self._require_no_links()
        self._path.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(ignore := self._path.parent / ".gitignore"):
            self.write(ignore, "*\n")
        was_deleted = not os.path.lexists(mark := self._path / ".kept")
        for path in self._shared(iteration):
            if was_deleted or not os.path.lexists(path):
                self._put_back(path)
            self._copy(path)
        if was_deleted:
            self.write(mark, "")

    def let_go(self) -> None:
        while self._held:
            self._held.popitem()[1][0].close()

    def notes(self) -> str:
        return self._read(self.scratchpad)

    def notes_digest(self) -> str:
        return hashlib.sha256(self.notes().encode()).hexdigest()[:16]

    def tasks(self) -> dict[str, Task]:
        return parse_tasks(self._bytes(self._tasks))

    def memories(self) -> list[Memory]:
        """No link is followed out of the project."""
        target = real(self._memories)
        return parse_memories(self._read(target)) if target.is_relative_to(self._cwd) else []

    def event_lines(self, iteration: int) -> list[str]:
        return [line for line in self._read(self._events(iteration)).split("\n") if line.strip()]

    def leave_steer(self, iteration: int, text: str) -> None:
        path = Path(f"{self._events(iteration)}{emitting.STEER_SUFFIX}")
        self.write(path, f"{text}\n", os.O_APPEND)

    def write(self, path: Path, text: str, how: int = os.O_TRUNC) -> None:
        with self._open(path, os.O_WRONLY | os.O_CREAT | how) as file:
            file.write(text.encode(errors="replace"))

    def _shared(self, iteration: int) -> tuple[Path, ...]:
        return self.scratchpad, self._tasks, self._events(iteration)

    def _events(self, iteration: int) -> Path:
        return self._path / f"events-{iteration}.jsonl"

    def _put_back(self, path: Path) -> None:
        """Ahead of whatever has been written there since."""
        old, since = b"", self._bytes(path)
        with contextlib.suppress(FileNotFoundError):
            held = self._held.get(path)
            old = _end_of(held[0]) if held else (self._spares / path.name).read_bytes()
        with self._open(path, os.O_WRONLY | os.O_CREAT) as file:
            if not since.startswith(old):
                file.write(old + since)

    def _copy(self, path: Path) -> None:
        """The file stays open, so that what one command writes and then deletes can be read."""
        held, stamp = self._held.get(path), paths.stamp(path)
        if (held and held[1] == stamp) or path.is_symlink() or not path.is_file():
            return
        self._held[path] = (file := self._open(path, os.O_RDONLY), stamp)
        if held:
            held[0].close()
        if (data := _end_of(file)) or (self._spares / path.name).exists():
            paths.write_private(self._spares / path.name, data)

    def _read(self, path: Path) -> str:
        return self._bytes(path).decode("utf-8-sig", errors="replace")

    def _bytes(self, path: Path) -> bytes:
        with contextlib.suppress(OSError), self._open(path, os.O_RDONLY) as file:
            return _end_of(file)
        return b""

    def _open(self, path: Path, flags: int) -> BinaryIO:
        self._require_no_links()
        descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        return open(descriptor, "rb") if flags == os.O_RDONLY else open(descriptor, "wb")

    def _require_no_links(self) -> None:
        if real(self._path) != self._path:
            raise TillerError(f"{self._path} leads elsewhere through a link. Remove the link.")


def _end_of(file: BinaryIO) -> bytes:
    """All of it, unless it is over the limit."""
    file.seek(max(os.fstat(file.fileno()).st_size - MAX_READ_BYTES, 0))
    return file.read(MAX_READ_BYTES)
