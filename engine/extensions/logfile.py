"""The stderr of an MCP server or a plugin, and Tiller's remarks on it."""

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
            paths.append_private(self.path, self._masker.mask_bytes(data), MAX_BYTES)

    def note(self, text: str) -> None:
        self.write(f"[tiller] {text[:1000]}\n".encode(errors="replace"))

    def tail(self) -> str:
        try:
            return printable(self.path.read_bytes()[-_TAIL_BYTES:].decode(errors="replace")).strip()
        except OSError:
            return ""
