"""The recent output of a job or shell, as plain text."""

import asyncio
import codecs
import re
import time

from engine.masking import Masker
from engine.text import without_escapes
from engine.tools.jobs.parcel import PackedOutput

KEPT_BYTES = 100_000
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\a\x1b\n]{0,500})?\Z")
_PROMPT = re.compile(r"(?:[$#>%\u276f]|\.\.\.|\(\w+\)|\]:) \Z")
_LEFT_OUT = "[... earlier output left out ...]\n"


def plain(text: str) -> str:
    """Without escapes. Of a line that was drawn again and again, the last version stays."""
    lines = without_escapes(text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


class Scrollback:
    def __init__(self, masker: Masker) -> None:
        self.changed = asyncio.Event()
        self.last_used = time.monotonic()
        self._masker = masker
        self._data = b""
        self._total = self._unread = self._unvetted = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes) -> None:
        self._data = (self._data + data)[-KEPT_BYTES:]
        self._total += len(data)
        self._unread += len(data)
        self._unvetted += len(data)
        self.last_used = time.monotonic()
        self.changed.set()

    @property
    def has_news(self) -> bool:
        return self._unread > 0

    def ends_with(self, text: str) -> bool:
        return self._data.endswith(text.encode())

    def at_prompt(self) -> bool:
        return bool(_PROMPT.search(plain(self._data[-200:].decode(errors="replace"))))

    def last_line(self) -> str:
        return self._data[-500:].decode(errors="replace").rstrip().rpartition("\n")[2]

    def text(self) -> str:
        text = plain(self._data.decode(errors="replace"))
        return self._masker.mask(_after_cut(text) if self._total > KEPT_BYTES else text)

    def news(self, final: bool) -> str:
        """What has come since the last call. Half an escape or half a secret waits for the rest."""
        text = self._decoder.decode(self._last(self._unread), final)
        text = _after_cut(text) if self._unread > KEPT_BYTES else self._held + text
        self._unread, self._unvetted, self._held = 0, 0, ""
        if final:
            return self._masker.mask(plain(text))
        cut = found.start() if (found := _UNFINISHED.search(text)) else len(text)
        ready, held = self._masker.mask_stream(plain(text[:cut]))
        self._held = held + text[cut:]
        return ready

    def unvetted(self) -> str:
        """The whole lines that neither this nor `news` has given yet."""
        lines, _, rest = self._last(self._unvetted).rpartition(b"\n")
        text, cut = plain(lines.decode(errors="replace")), self._unvetted > KEPT_BYTES
        self._unvetted = len(rest)
        return self._masker.mask(_after_cut(text) if cut else text) if text else ""

    def pack(self) -> PackedOutput:
        """Masked, since the next masker may not know all that this one has learned."""
        unread, unvetted = map(self._last, (self._unread, self._unvetted))
        return PackedOutput(self.text(), _count_lines(unread), _count_lines(unvetted))

    def unpack(self, packed: PackedOutput) -> None:
        self.feed(packed.text.encode(errors="replace"))
        lines = self._data.splitlines(keepends=True)[::-1]
        self._unread = sum(map(len, lines[: packed.unread_lines]))
        self._unvetted = sum(map(len, lines[: packed.unvetted_lines]))

    def _last(self, size: int) -> bytes:
        return self._data[max(0, len(self._data) - size) :]


def _count_lines(data: bytes) -> int:
    return data.count(b"\n") + bool(data.rpartition(b"\n")[2])


def _after_cut(text: str) -> str:
    """The cut may have split a secret, whose rest could not be masked."""
    return _LEFT_OUT + re.sub(r"\A\S{0,4096}\n?", "", text)
