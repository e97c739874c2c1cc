"""Copies a kept job's output to its file, masked and within a size, after Tiller has gone too."""

import codecs
import os
import sys
from contextlib import suppress
from pathlib import Path

from engine import paths
from engine.masking import Masker

MAX_BYTES = 10_000_000


def copy(path: Path, folder: Path) -> None:
    masker, held = Masker(os.environ, [folder]), ""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    while data := os.read(0, 1 << 16):
        text = held + decoder.decode(data)
        masker.look(text=text)
        ready, held = masker.mask_stream(text)
        _append(path, ready)
    _append(path, masker.mask(held + decoder.decode(b"", final=True)))


def _append(path: Path, text: str) -> None:
    with suppress(OSError):  # a full disk costs the output, not the job
        if path.exists() and path.stat().st_size > MAX_BYTES:
            path.replace(path.with_suffix(".old"))
        with open(path, "ab", opener=paths.private_opener) as file:
            file.write(text.encode())


if __name__ == "__main__":
    copy(*map(Path, sys.argv[1:]))
