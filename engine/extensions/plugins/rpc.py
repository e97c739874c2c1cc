"""JSON-RPC 2.0 with one run of an extension's process, a message to a line."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.process.lines import LineSplitter
from engine.process.piped import PipedChild
from engine.surrogates import encode_json

MAX_LINE_BYTES = 16_000_000
_QUOTED_CHARS = 1000


class _Fault(Struct, frozen=True):
    message: str = "no reason given"


class _Message(Struct, frozen=True):
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: _Fault | None = None


class Peer:
    def __init__(
        self,
        name: str,
        log: LogFile,
        on_notification: Callable[[str, Any], None],
        on_notice: Callable[[str], None],
    ) -> None:
        self.child = PipedChild(self._feed, log.write)
        self.failure: str | None = None  # why it takes no more requests
        self._name, self._log = name, log.path
        self._on_notification, self._on_notice = on_notification, on_notice
        self._ids = itertools.count(1)
        self._pending: dict[int | str | None, asyncio.Future[_Message | None]] = {}
        self._splitter = LineSplitter(MAX_LINE_BYTES)
        self._told_of_noise = False
        self._failed = asyncio.Event()

    async def request(self, method: str, params: dict[str, Any], timeout: float) -> Any:
        """Raises TillerError, or TimeoutError."""
        if self.failure:
            raise TillerError(self.failure)
        id = next(self._ids)
        self._pending[id] = answered = asyncio.get_running_loop().create_future()
        try:
            self._send(id=id, method=method, params=params)
            async with asyncio.timeout(timeout):
                reply = await answered
        except (asyncio.CancelledError, TimeoutError):
            self._send(method="cancel", params={"id": id})
            raise
        finally:
            del self._pending[id]
        if reply is None:
            raise TillerError(self.failure)
        if reply.error:
            raise TillerError(f"The plugin {self._name}: {reply.error.message[:_QUOTED_CHARS]}")
        return reply.result

    def fail(self, what: str) -> None:
        """End every pending request at once."""
        self.failure = self.failure or f"The plugin {self._name} {what}. Its log is {self._log}."
        self._failed.set()
        for answered in self._pending.values():
            if not answered.done():
                answered.set_result(None)

    async def until_failed(self) -> None:
        async def watch() -> None:
            self.fail(f"exited with status {await self.child.wait()}")

        watching = asyncio.create_task(watch())
        try:
            await self._failed.wait()
        finally:
            watching.cancel()

    def _send(self, **fields: Any) -> None:
        self.child.write(encode_json({"jsonrpc": "2.0", **fields}) + b"\n")

    def _feed(self, data: bytes) -> None:
        for line in self._splitter.feed(data):
            if line is None:
                self.fail(f"sent a line of over {MAX_LINE_BYTES:,} bytes")
            elif line.strip() and not self.failure:
                self._receive(line)

    def _receive(self, line: bytes) -> None:
        try:
            message = msgspec.json.decode(line, type=_Message)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            if not self._told_of_noise:
                self._told_of_noise = True
                self._on_notice(
                    f"The plugin {self._name} wrote a line that is not JSON-RPC ({error}). "
                    "Such lines are skipped: it should log to stderr."
                )
            return
        if message.method is None:
            if (answered := self._pending.get(message.id)) and not answered.done():
                answered.set_result(message)
        elif message.id is None:
            self._on_notification(message.method, message.params)
        else:
            self._send(id=message.id, error={"code": -32601, "message": "Method not found"})
