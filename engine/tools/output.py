"""Keeps tool output within bounds."""

import asyncio
import codecs
import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from engine import paths
from engine.masking import Masker

NO_OUTPUT = "(no output)"
SPILL_BYTES = 10_000_000
_SPILL_DAYS = 7
_BATCH_SECONDS = 0.05
_BATCH_BYTES = 8192
_NOTE_BYTES = 300
_FOLD_FROM_BYTES = 8000
_FOLD_UP_TO_BYTES = 2_000_000


def spill_dir() -> Path:
    return paths.cache_dir() / "output"


def spill_path(session_id: str, suffix: str) -> Path:
    """A new file's. Its name says whose it is, so that it can go with its session."""
    name = f"{paths.output_prefix(session_id)}{os.urandom(4).hex()}{suffix}"
    return paths.make_private(spill_dir()) / name


def bounded(text: str, limit: int) -> str:
    """At most `limit` bytes: the start and the end."""
    data = text.encode(errors="replace")  # a file's name may not be valid UTF-8
    return _ends(data, data, len(data), limit) if len(data) > limit else data.decode()


def leading_rows(rows: list[str], limit: int) -> list[str]:
    """Those that fit in `limit` bytes with room for a note, and at least one."""
    sizes = accumulate(len(row.encode(errors="replace")) + 1 for row in rows)
    return rows[: max(1, sum(size <= limit - _NOTE_BYTES for size in sizes))]


def _ends(head: bytes, tail: bytes, total: int, limit: int, where: str = "") -> str:
    half = max(0, limit - len(_gap(total, where))) // 2
    start = head[:half].decode(errors="ignore")
    end = tail[max(0, len(tail) - half) :].decode(errors="ignore")
    return (start + _gap(total - 2 * half, where) + end)[:limit]


def _gap(size: int, where: str) -> str:
    return f"\n[... {size:,} bytes left out{where} ...]\n"


class Capture:
    """A command's output, masked as it comes: its two ends, a spill file, and live batches."""

    def __init__(
        self, masker: Masker, limit: int, on_output: Callable[[str], None], session_id: str
    ) -> None:
        self._session_id = session_id
        self._masker = masker
        self._limit = limit
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._head = self._tail = self._batch = b""
        self._total = self._sent = 0
        self._timer: asyncio.TimerHandle | None = None
        self._spill: BinaryIO | None = None
        self.binary = False

    def feed(self, data: bytes) -> None:
        self.binary = self.binary or b"\0" in data
        text = self._decoder.decode(data).replace("\0", "\N{REPLACEMENT CHARACTER}")
        text, self._held = self._masker.mask_stream(self._held + text)
        self._keep(text.encode())

    def close(self) -> None:
        self._keep(self._masker.mask(self._held + self._decoder.decode(b"", final=True)).encode())
        self._send()
        if self._spill:
            self._spill.close()

    def text(self) -> str:
        if self._total <= self._limit:
            return self._head.decode()
        where = ""
        if self._spill:
            part = "all of it is" if self._total <= SPILL_BYTES else "the first 10 MB are"
            where = f"; {part} in {self._spill.name}"
        return _ends(self._head, self._tail, self._total, self._limit, where)

    async def folded(self, may_fold: Callable[[], bool]) -> str:
        """As `text`, without repeats if it is mostly those. `may_fold` may block."""
        if _FOLD_FROM_BYTES < self._total <= _FOLD_UP_TO_BYTES:
            return await asyncio.to_thread(self._fold, may_fold) or self.text()
        return self.text()

    def _fold(self, may_fold: Callable[[], bool]) -> str | None:
        from engine.tools.repeats import fold_repeats

        with suppress(OSError):  # nothing is folded that cannot be read in full
            whole = Path(self._spill.name).read_bytes() if self._spill else self._head
            short = fold_repeats(whole.decode(errors="replace")).rstrip("\n")
            if len(whole) == self._total > 2 * len(short.encode()) and may_fold():
                if not self._spill:
                    with _open_spill(self._session_id) as self._spill:
                        self._spill.write(whole)
                note = f"\n[Repeats are folded. All of the output is in {self._spill.name}]"
                return bounded(short, max(self._limit - len(note), 1)) + note
        return None

    def _keep(self, data: bytes) -> None:
        if self._total + len(data) > self._limit and self._total < SPILL_BYTES:
            with suppress(OSError):  # a full disk costs the spill file, not the command
                if self._total <= self._limit:
                    self._spill = _open_spill(self._session_id)
                    self._spill.write(self._head)
                if self._spill:
                    self._spill.write(data[: SPILL_BYTES - self._total])
        self._total += len(data)
        self._head += data[: self._limit - len(self._head)]
        self._tail = (self._tail + data)[-self._limit :]
        self._batch = (self._batch + data)[-_BATCH_BYTES:]
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._send)

    def _send(self) -> None:
        if self._timer:
            self._timer.cancel()
        skipped = self._total - self._sent - len(self._batch)
        text = (_gap(skipped, "") if skipped else "") + self._batch.decode(errors="ignore")
        self._timer, self._batch, self._sent = None, b"", self._total
        if text:
            self._on_output(text)


def _open_spill(session_id: str) -> BinaryIO:
    path = spill_path(session_id, ".txt")
    for old in path.parent.iterdir():
        if old.stat().st_mtime < time.time() - _SPILL_DAYS * 86400:
            old.unlink(missing_ok=True)
    return open(path, "xb", buffering=0, opener=paths.private_opener)
