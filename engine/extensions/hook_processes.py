"""Runs hook commands so that none outlives its time, its turn or Tiller."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from engine.process.lifeline import Lifeline
from engine.process.piped import Capture, PipedChild

MAX_OUTPUT_BYTES = 2_000_000


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: bytes  # cut one byte past MAX_OUTPUT_BYTES
    stderr: bytes


class HookProcesses:
    def __init__(self) -> None:
        self._lifeline = Lifeline()
        self._lingering: list[PipedChild] = []

    async def run(
        self, command: str, stdin: bytes, cwd: Path, environ: Mapping[str, str], timeout: float
    ) -> Finished:
        """Raises TimeoutError. What the hook leaves in the background runs until `close`."""
        stdout, stderr = Capture(MAX_OUTPUT_BYTES + 1), Capture(MAX_OUTPUT_BYTES)
        child = PipedChild(stdout, stderr, grace=0, keeper=self._lifeline)
        argv = (shutil.which("bash") or "/bin/sh", "-c", command)
        status = await child.run(argv, cwd, environ, input=stdin, timeout=timeout)
        if child.lingers:
            self._lingering.append(child)
        return Finished(status, bytes(stdout.data), bytes(stderr.data))

    def close(self) -> None:
        """Has the reaper stop what is left, without waiting for it."""
        while self._lingering:
            self._lingering.pop().close()
        self._lifeline.close()
