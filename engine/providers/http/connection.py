"""Requests to one endpoint, over sockets that are kept for the next."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

import h11

from engine.providers.endpoint import Endpoint
from engine.providers.failures import Failure, from_response
from engine.providers.http.channel import Channel
from engine.providers.http.pump import Pump
from engine.providers.http.route import Route
from engine.providers.model import Emit, ModelError
from engine.providers.wires.base import Parser
from engine.version import __version__

_KEPT_FOR = 120  # seconds; after longer, a router may have forgotten an idle socket
_LONGEST_ERROR = 2**16
_LONGEST_LISTING = 2**24


class _Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: Channel


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        """Blocks while certificates load."""
        self._endpoint = endpoint
        try:
            self._route = Route(endpoint)
        except (OSError, ValueError) as error:
            raise ModelError(
                f"Cannot set up HTTP: {error}. Check the proxy and certificate variables."
            ) from error
        self._keeps = endpoint.options.keep_alive
        self._idle: dict[Channel, float] = {}

    async def open(self) -> None:
        """Have a socket ready for the next request. If that fails, the request says why."""
        if self._keeps:
            with contextlib.suppress(Failure):
                self._keep(self._take_idle() or await self._route.dial())

    async def stream(
        self,
        path: str,
        headers: dict[str, str],
        body: bytes,
        parser: Parser,
        emit: Emit,
        on_http: Callable[[str], None] | None,
    ) -> None:
        """POST, and read the reply into the parser's draft. Raises `Failure` unless it is whole."""
        pump = Pump(parser, emit, self._endpoint.options)
        url = self._endpoint.base_url + path
        headers = headers | {"content-type": "application/json"}
        began, answered = time.monotonic(), False

        def report(status: object) -> None:
            if on_http:
                elapsed = (time.monotonic() - began) * 1000
                on_http(f"POST {self._route.target(url)} {status} {elapsed:.0f} ms")

        try:
            async with pump.deadline, self._exchange("POST", url, headers, body) as response:
                answered = True
                report(response.status)
                await _check(response)
                await pump.run(response.body)
            failure = Failure("passing", "the stream ended before the reply did")
        except TimeoutError:
            failure = self._timed_out(pump.started)
        except h11.ProtocolError:
            failure = Failure("passing", "the connection broke before the reply ended")
        finally:
            if not answered:
                report("unanswered")
        if parser.draft.stop is None:
            raise failure

    async def get(self, url: str, headers: dict[str, str], timeout: float) -> Any:
        """A JSON document from this endpoint's server, or None whatever goes wrong."""
        with contextlib.suppress(Failure, h11.ProtocolError, OSError, ValueError, RecursionError):
            async with asyncio.timeout(timeout), self._exchange("GET", url, headers) as response:
                body = await _read(response.body, _LONGEST_LISTING)
            if response.status // 100 == 2 and len(body) <= _LONGEST_LISTING:
                return json.loads(body)
        return None

    async def aclose(self) -> None:
        self._keeps = False
        while self._idle:
            self._idle.popitem()[0].close()
        await asyncio.sleep(0)  # A transport closes its socket on the loop's next round.

    @contextlib.asynccontextmanager
    async def _exchange(
        self, method: str, url: str, headers: dict[str, str], body: bytes = b""
    ) -> AsyncIterator[_Response]:
        own = {"user-agent": f"tiller/{__version__}", "accept-encoding": "identity"}
        own |= {"accept": "*/*"} | ({} if self._keeps else {"connection": "close"})
        headers = self._route.headers | own | headers
        while True:
            kept = self._take_idle()
            channel, head = kept or await self._route.dial(), None
            try:
                head = await channel.request(method, self._route.target(url), headers, body)
                found = {name.decode(): value.decode("latin-1") for name, value in head.headers}
                # llama.cpp drops about half of the streams that reuse a connection.
                self._keeps = self._keeps and found.get("server") != "llama.cpp"
                yield _Response(head.status_code, found, channel)
                return
            except h11.RemoteProtocolError:
                # A server may close an idle socket just as a request sets out on it.
                if head or channel.heard or not kept:
                    raise
            finally:
                self._keep(channel) if channel.recycle() else channel.close()

    def _keep(self, channel: Channel) -> None:
        if self._keeps:
            self._idle[channel] = time.time()  # Unlike the monotonic clock, this counts sleep.
        else:
            channel.close()

    def _take_idle(self) -> Channel | None:
        while self._idle:
            channel, since = self._idle.popitem()
            if self._keeps and channel.ready and time.time() < since + _KEPT_FOR:
                return channel
            channel.close()
        return None

    def _timed_out(self, started: bool) -> Failure:
        setting = "idle_timeout" if started else "first_token_timeout"
        seconds = getattr(self._endpoint.options, setting)
        what = "the reply stalled for" if started else "no reply began within"
        where = f"[providers.{self._endpoint.provider}]"
        return Failure("passing", f"{what} {seconds:g} s ({setting} under {where} in config.toml)")


async def _check(response: _Response) -> None:
    kind, success = response.headers.get("content-type", "").lower(), response.status // 100 == 2
    if response.status // 100 == 3:
        raise Failure("not_found", f"it redirects to {response.headers.get('location')}")
    if success and "html" in kind:
        raise Failure("not_found", "it answers with a web page")
    if not success or "json" in kind:
        body = await _read(response.body, _LONGEST_ERROR)
        if success and b'"error"' not in body:
            raise Failure("refused", "the server does not stream its replies")
        raise from_response(response.status, response.headers, body)


async def _read(channel: Channel, limit: int) -> bytes:
    body = bytearray()
    while len(body) <= limit and (chunks := await channel.read()):
        body += b"".join(chunks)
    return bytes(body)
