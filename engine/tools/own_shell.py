"""Runs a `!command` as the user's own shell would, with its aliases and functions."""

import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

_KEPT_BYTES = 2000


class OwnShell:
    """Only an interactive shell reads its start-up file, and without a terminal that is noisy.

    So the line is preceded by a mark, and what comes before the mark is held back.
    """

    def __init__(self, command: str, folder: Path, environ: Mapping[str, str]) -> None:
        shell = shutil.which(environ.get("SHELL") or "bash", path=environ.get("PATH")) or "bash"
        if Path(shell).name not in ("bash", "zsh", "fish"):
            shell = "bash"
        self._mark: bytes | None = (mark := os.urandom(8).hex()).encode()
        self._held = b""
        steps = [f"builtin cd {shlex.quote(str(folder))}", f"printf %s {mark}"]
        if Path(shell).name != "fish":  # The others would ignore Esc, and go on with the line.
            steps.insert(0, "trap 'kill -KILL $$' TERM")
        if Path(shell).name == "bash":  # Or it looks for its terminal after `git log | head`.
            command = f"(eval {shlex.quote(command)})"
        self.argv = [shell, "-i", "-c", "; ".join(steps) + f"\n{command}"]

    def only_output(self, sink: Callable[[bytes], None]) -> Callable[[bytes], None]:
        def feed(data: bytes) -> None:
            if self._mark:
                before, mark, data = (self._held + data).partition(self._mark)
                self._held, self._mark = before[-_KEPT_BYTES:], None if mark else self._mark
            if data:
                sink(data)

        return feed

    def failure(self) -> str | None:
        """Why the line never began, as after a syntax error or an `exec` in the start-up file."""
        if self._mark is None:
            return None
        said = self._held.decode(errors="replace").strip()
        return f"{said}\n[{Path(self.argv[0]).name} did not reach the command.]".lstrip()
