"""The stderr of an MCP server or a plugin, and Tiller's remarks on it."""

import os
from contextlib import suppress

from engine import paths
from engine.masking import Masker
from engine.text import printable

MAX_BYTES = 1_000_000
_TAIL_BYTES = 8000


class LogFile:
    def __init__(self, name: str, masker: Masker) -> None:
        self._masker = masker
        self.path = paths.cache_dir() / f"{name}.log"

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # a full disk must not take the server down
            paths.make_private(self.path.parent)
            with open(self.path, "ab", opener=paths.private_opener) as file:
                file.write(self._masker.mask_bytes(data))
                full = file.tell() > MAX_BYTES
            if full:
                paths.write_private(self.path, self._last(MAX_BYTES // 4))

    def note(self, text: str) -> None:
        self.write(f"[tiller] {text[:1000]}\n".encode(errors="replace"))

    def tail(self) -> str:
        try:
            return printable(self._last(_TAIL_BYTES).decode(errors="replace")).strip()
        except OSError:
            return ""

    def _last(self, count: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - count))
            return file.read()
