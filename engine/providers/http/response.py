"""An answer whose body is still to be read."""

import zlib
from collections.abc import AsyncIterable, Callable
from typing import cast

import httpcore2

from engine.providers.failures import Failure
from engine.providers.http.sockets import Stream

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Response:
    def __init__(self, raw: httpcore2.Response) -> None:
        self.status = raw.status
        self.headers = {n.decode().lower(): value.decode("latin-1") for n, value in raw.headers}
        self.kind = self.headers.get("content-type", "").lower()
        self.chunks = cast(AsyncIterable[bytes], raw.stream)  # each is for `decode`
        self.socket: Stream = raw.extensions["network_stream"]
        self.unframe: Callable[[bytes], bytes] | None = None
        self._encoding = self.headers.get("content-encoding", "").strip().lower()
        self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)

    def decode(self, data: bytes) -> bytes:
        data = self._inflate(data)
        return self.unframe(data) if self.unframe else data

    def _inflate(self, data: bytes) -> bytes:
        """No compression is asked for, but some gateways compress anyway."""
        if self._encoding in ("", "identity", "none"):
            return data
        if self._encoding not in ("gzip", "x-gzip", "deflate"):
            raise Failure("refused", f"the answer is compressed with {self._encoding}, unasked")
        try:
            plain = self._inflater.decompress(data)
            while rest := self._inflater.unused_data:  # Each event may be a member of its own.
                self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                plain += self._inflater.decompress(rest)
        except zlib.error:
            raise Failure("passing", "the compressed answer is damaged") from None
        return plain

    async def read(self, limit: int) -> bytes:
        """All of the body, or else a start that is longer than `limit`."""
        body = bytearray()
        async for chunk in self.chunks:
            body += self.decode(chunk)
            if len(body) > limit:
                break
        return bytes(body)
