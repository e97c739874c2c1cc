"""Bounds the work of checking one shell line, with all that is nested in it."""

import subprocess
import time
from collections.abc import Iterable, Iterator

from engine import paths
from engine.tools.needs import Need, Reads, Unclear, Writes
from engine.tools.shell.words import DEEPEST_PATH

MOST_PARTS = 5000  # words and files
SECONDS = 1  # of processor time
_HARMLESS_BYTES = 4000
_TRIAL_PARTS = 200


class Spent(Exception):
    """The rest of the line stays unchecked."""


class Budget:
    def __init__(self) -> None:
        self._left = MOST_PARTS
        self._deadline = time.thread_time() + SECONDS

    def spend(self, parts: int = 1) -> None:
        self._left -= parts
        if self._left < 0 or time.thread_time() > self._deadline:
            raise Spent

    def meter(self, needs: Iterable[Need]) -> Iterator[Need]:
        """Each file has yet to be judged, at a cost that grows with its depth."""
        for need in needs:
            depth = len(need.path.parts) if isinstance(need, Reads | Writes) else 0
            self.spend(depth and 1 + depth // 20)
            too_deep = depth > DEEPEST_PATH + 1
            yield Unclear("one of its paths is too deep", files_only=True) if too_deep else need

    def admit(self, source: bytes) -> None:
        """Broken syntax can cost the parser minutes and gigabytes, and only a kill stops it."""
        if len(source) <= _HARMLESS_BYTES:
            return
        self.spend(_TRIAL_PARTS)
        trial = [*paths.PYTHON, "-m", "engine.tools.shell.parser"]
        if subprocess.run(trial, input=source, capture_output=True).returncode:
            raise Spent
