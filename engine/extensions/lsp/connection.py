"""JSON-RPC with a language server, each message behind a `Content-Length` header."""

import asyncio
import itertools
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from engine.errors import TillerError
from engine.extensions.lsp.messages import Message
from engine.surrogates import encode_json, well_formed_json
from engine.text import one_line

T = TypeVar("T")

ANSWER_SECONDS = 120.0
MAX_MESSAGE_BYTES = 16_000_000
FLOOD_SECONDS, FLOOD_BYTES, FLOOD_MESSAGES = 10, 64_000_000, 30_000
METHOD_NOT_FOUND = -32601
_MAX_HEADER_BYTES = 1000
_LENGTH = re.compile(rb"(?im)^content-length: *(\d{1,18}) *\r?$")


class Broken(TillerError):
    """The server is of no more use. The text goes on from its name."""


class Silent(Broken):
    pass


class Declined(TillerError):
    """The server has answered a request with an error."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(one_line(message, 300))
        self.number = number


def shaped(value: object, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, RecursionError) as error:
        raise Broken(f"sent a malformed {what} ({one_line(str(error))})") from None


class Connection:
    """`hear` gets the server's requests and notifications. It raises KeyError for unknown ones."""

    def __init__(self, write: Callable[[bytes], None], hear: Callable[[str, Any], Any]) -> None:
        self.failure: Broken | None = None
        self.failed = asyncio.Event()
        self._write, self._hear = write, hear
        self._ids = itertools.count(1)
        self._pending: dict[int | str | None, asyncio.Future[Message | None]] = {}
        self._buffer = bytearray()
        self._length: int | None = None  # of the message whose header has been read
        self._window, self._bytes, self._messages = 0.0, 0, 0

    def notify(self, method: str, params: object) -> None:
        self._send(method=method, params=params)

    async def request(self, method: str, params: object, shape: type[T]) -> T:
        self.require_alive()
        id = next(self._ids)
        self._pending[id] = answered = asyncio.get_running_loop().create_future()
        try:
            self._send(id=id, method=method, params=params)
            async with asyncio.timeout(ANSWER_SECONDS):
                reply = await answered
        except TimeoutError:
            reply = None
            self.fail(Silent(f"gave no answer in {ANSWER_SECONDS:g} seconds"))
        except asyncio.CancelledError:
            self.notify("$/cancelRequest", {"id": id})
            raise
        finally:
            del self._pending[id]
        self.require_alive()
        assert reply
        if reply.error:
            raise Declined(reply.error.code, reply.error.message)
        return shaped(reply.result, shape, f"answer to {method}")

    def require_alive(self) -> None:
        if self.failure:
            raise self.failure

    def fail(self, failure: Broken) -> None:
        """Ends every pending request at once."""
        self.failure = self.failure or failure
        self.failed.set()
        self._buffer.clear()
        for answered in self._pending.values():
            if not answered.done():
                answered.set_result(None)

    def feed(self, data: bytes) -> None:
        if not self.admit(len(data)):
            return
        self._buffer += data
        try:
            while (body := self._next_body()) is not None and self.admit(0):
                self._receive(_decoded(body))
        except Broken as failure:
            self.fail(failure)

    def admit(self, size: int) -> bool:
        """Counts one more piece of output. All of it is handled on the chat's own thread."""
        if (now := time.monotonic()) > self._window + FLOOD_SECONDS:
            self._window, self._bytes, self._messages = now, 0, 0
        self._bytes, self._messages = self._bytes + size, self._messages + (not size)
        if self._bytes > FLOOD_BYTES or self._messages > FLOOD_MESSAGES:
            self.fail(Broken("flooded Tiller with output"))
        return not self.failure

    def _next_body(self) -> bytes | None:
        buffer = self._buffer
        if self._length is None:
            end = buffer.find(b"\r\n\r\n", 0, _MAX_HEADER_BYTES)
            if end < 0 and len(buffer) < _MAX_HEADER_BYTES:
                return None
            if end < 0 or not (found := _LENGTH.search(bytes(buffer[:end]))):
                start = one_line(buffer[:_MAX_HEADER_BYTES].decode(errors="replace"), 60)
                raise Broken(f'wrote something that is no message ("{start}")')
            if int(found[1]) > MAX_MESSAGE_BYTES:
                raise Broken(f"sent a message of over {MAX_MESSAGE_BYTES:,} bytes")
            self._length = int(found[1])
            del buffer[: end + 4]
        if len(buffer) < self._length:
            return None
        body = bytes(buffer[: self._length])
        del buffer[: self._length]
        self._length = None
        return body

    def _receive(self, message: Message) -> None:
        if message.method is None:
            if (answered := self._pending.get(message.id)) and not answered.done():
                answered.set_result(message)
            return
        try:
            answer = {"result": self._hear(message.method, message.params)}
        except KeyError:
            answer = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
        if message.id is not None:
            self._send(id=message.id, **answer)

    def _send(self, **fields: Any) -> None:
        if not self.failure:
            body = encode_json({"jsonrpc": "2.0", **fields})
            self._write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))


def _decoded(body: bytes) -> Message:
    try:
        value = msgspec.json.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError):
        import json

        try:  # A server in JavaScript may cut a quotation in the middle of a character.
            value = well_formed_json(json.loads(body.decode(errors="replace")))
        except (ValueError, RecursionError) as error:
            raise Broken(f"sent a message that is not JSON ({one_line(str(error))})") from None
    return shaped(value, Message, "message")
