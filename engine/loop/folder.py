"""The files that a loop shares with its iterations.

They lie in the project, where the sandbox lets commands write. So anything may have been put in
their place, and Tiller follows no link to them.
"""

import contextlib
import hashlib
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from engine import paths
from engine.errors import TillerError
from engine.loop import emitting
from engine.tools.output import spill_dir
from engine.tools.permissions.policy import SCRATCHPAD_VARIABLE
from engine.tools.workspace import real

MAX_READ_BYTES = 1_000_000
_LAUNCH = "import sys, tiller_launcher; sys.exit(tiller_launcher.main())"


class LoopFolder:
    def __init__(self, cwd: Path, loop_id: str) -> None:
        self._path = paths.loop_dir(cwd, loop_id)
        self.scratchpad = self._path / "scratchpad.md"
        self.prompt = self._path / "prompt.md"

    def prepare(self, iteration: int, environ: Mapping[str, str]) -> dict[str, str]:
        """Make whatever is missing. Returns the variables for that iteration's commands."""
        events = self._events(iteration)
        self._require_no_links()
        self._path.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(ignore := self._path.parent / ".gitignore"):
            self.write(ignore, "*\n")
        for path in (self.scratchpad, events):
            self._open(path, os.O_WRONLY | os.O_CREAT).close()
        # Not the previous iteration's: that its events were taken may not be on disk yet.
        for old in self._path.glob(f"{self._events(iteration - 2).name}*"):
            old.unlink()
        return {
            emitting.EVENTS_VARIABLE: str(events),
            SCRATCHPAD_VARIABLE: str(self.scratchpad),
            "PATH": f"{_install_command()}{os.pathsep}{environ.get('PATH', os.defpath)}",
        }

    def notes(self) -> str:
        return self._read(self.scratchpad)

    def notes_digest(self) -> str:
        return hashlib.sha256(self.notes().encode()).hexdigest()[:16]

    def event_lines(self, iteration: int) -> list[str]:
        return [line for line in self._read(self._events(iteration)).split("\n") if line.strip()]

    def leave_steer(self, iteration: int, text: str) -> None:
        path = Path(f"{self._events(iteration)}{emitting.STEER_SUFFIX}")
        self.write(path, f"{text}\n", os.O_APPEND)

    def write(self, path: Path, text: str, how: int = os.O_TRUNC) -> None:
        with self._open(path, os.O_WRONLY | os.O_CREAT | how) as file:
            file.write(text.encode(errors="replace"))

    def _events(self, iteration: int) -> Path:
        return self._path / f"events-{iteration}.jsonl"

    def _read(self, path: Path) -> str:
        """The end of a file that is over the limit."""
        with contextlib.suppress(OSError), self._open(path, os.O_RDONLY) as file:
            file.seek(max(os.fstat(file.fileno()).st_size - MAX_READ_BYTES, 0))
            return file.read(MAX_READ_BYTES).decode("utf-8-sig", errors="replace")
        return ""

    def _open(self, path: Path, flags: int) -> BinaryIO:
        self._require_no_links()
        descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        return open(descriptor, "rb") if flags == os.O_RDONLY else open(descriptor, "wb")

    def _require_no_links(self) -> None:
        if real(self._path) != self._path:
            raise TillerError(f"{self._path} leads elsewhere through a link. Remove the link.")


def _install_command() -> Path:
    """Put `tiller` in the one folder of Tiller's that the sandbox shows, and none may write to."""
    python, command = shlex.quote(sys.executable), spill_dir() / "tiller"
    script = os.fsencode(
        "#!/bin/sh\n"
        f'[ "$1" = emit ] && shift && exec {python} -I -S {shlex.quote(emitting.__file__)} "$@"\n'
        f'exec {shlex.join(paths.PYTHON)} -c {shlex.quote(_LAUNCH)} "$@"\n'
    )
    if not command.is_file() or command.read_bytes() != script:
        paths.write_private(command, script)
    command.chmod(0o700)
    command.touch()  # Old files are cleared from that folder.
    return command.parent
