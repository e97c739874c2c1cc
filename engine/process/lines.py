"""Cuts a stream of bytes into lines, wherever its chunks happen to end."""

import codecs


class LineSplitter:
    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._held = bytearray()
        self._skipping = False

    def feed(self, chunk: bytes) -> list[bytes | None]:
        """The lines that are now whole, without a BOM or a line end.

        None stands for one over the limit. It comes at once, and that line is never kept.
        """
        lines: list[bytes | None] = []
        for number, piece in enumerate(chunk.split(b"\n")):
            if number:
                if not self._skipping:
                    lines.append(bytes(self._held).removeprefix(codecs.BOM_UTF8).rstrip(b"\r"))
                self._held, self._skipping = bytearray(), False
            if not self._skipping:
                self._held += piece
            if self._limit and len(self._held) > self._limit:
                self._held, self._skipping = bytearray(), True
                lines.append(None)
        return lines

    def finish(self) -> list[bytes | None]:
        """The stream is over, and its last line may lack its end."""
        return self.feed(b"\n") if self._held else []
