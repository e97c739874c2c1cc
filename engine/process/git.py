"""The one way to start git. Blocking, and light enough for a helper process to import."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Not `fsmonitor=false`, which git before 2.36 takes for the name of a program.
INERT = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
OFFLINE = {"GIT_ALLOW_PROTOCOL": "none"}
READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def _holds_packages(folder: str) -> bool:
    """Whatever a project installs, or a confined command writes, can turn up in such a folder."""
    return "/node_modules/" in folder or os.path.exists(f"{folder}/../pyvenv.cfg")


class Git(NamedTuple):
    """Each use says how far git is isolated, by `variables` and `options` such as those above."""

    cwd: Path
    variables: Mapping[str, str]
    options: Sequence[str] = ()
    attended: bool = False  # it keeps the terminal, to ask for a password and to hear Ctrl+C

    @property
    def environ(self) -> dict[str, str]:
        """With `./bin` on the PATH, a project could bring a git of its own."""
        named = self.variables.get("PATH", os.defpath).split(os.pathsep)
        folders = (each for each in named if os.path.isabs(each) and not _holds_packages(each))
        return {**self.variables, "PATH": os.pathsep.join(folders) or "/nonexistent"}

    def argv(self, *args: str) -> list[str]:
        return ["git", *self.options, *args]

    def start(self, *args: str, stderr: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self.argv(*args),
            cwd=self.cwd,
            env=self.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=not self.attended,
        )

    def run(self, *args: str, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Raises OSError if git is missing."""
        with self.start(*args, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate(input)
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    def output_within(self, seconds: int, *args: str) -> bytes:
        """Whatever its status. Raises TimeoutExpired, or OSError if git is missing."""
        with self.start(*args) as process:
            for _ in range(seconds):  # one by one, so that a suspension uses up one at most
                with suppress(subprocess.TimeoutExpired):
                    return process.communicate(timeout=1)[0]
            process.kill()
        raise subprocess.TimeoutExpired(args, seconds)
