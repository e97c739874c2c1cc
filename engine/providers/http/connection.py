"""Requests to one endpoint, over sockets that are kept for the next."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable
from typing import Any
from urllib.parse import SplitResult, urljoin, urlsplit

from engine.providers.access import Outgoing
from engine.providers.endpoint import Endpoint
from engine.providers.failures import Failure, from_response
from engine.providers.http.pump import Pump
from engine.providers.http.response import Response
from engine.providers.http.route import BROKEN, Route
from engine.providers.model import Emit, ModelError
from engine.providers.wires.base import Parser
from engine.version import __version__

_LONGEST_ERROR = 2**16
_LONGEST_LISTING = 2**24
_MOST_REDIRECTS = 5


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        """Blocks while certificates load."""
        self._endpoint = endpoint
        self._route = Route(endpoint.base_url, endpoint.environ)
        self._routes = {urlsplit(endpoint.base_url)[:2]: self._route}  # more after a redirect
        self._keeps = endpoint.options.keep_alive

    async def open(self) -> None:
        """Have a socket ready for the next request. If that fails, the request says why."""
        if self._keeps:
            await self._route.connect_ahead()

    async def stream(
        self,
        outgoing: Outgoing,
        parser: Parser,
        emit: Emit,
        on_http: Callable[[str], None] | None,
    ) -> None:
        """POST, and read the reply into the parser's draft. Raises `Failure` unless it is whole."""
        url, headers, body, unframe = outgoing
        pump = Pump(parser, emit, self._endpoint.options)
        began, answered = time.monotonic(), False

        def report(status: object) -> None:
            if on_http:
                elapsed = (time.monotonic() - began) * 1000
                on_http(f"POST {urlsplit(url).path} {status} {elapsed:.0f} ms")

        try:
            async with pump.deadline, self._exchange("POST", url, headers, body) as response:
                answered = True
                report(response.status)
                await _check(response)
                if "event-stream" not in response.kind:  # A gateway may have done it.
                    response.unframe = unframe
                await pump.run(response)
            failure = Failure("passing", "the stream ended before the reply did")
        except TimeoutError:
            failure = self._timed_out(pump.started)
        except BROKEN:
            failure = Failure("passing", "the connection broke before the reply ended")
        finally:
            if not answered:
                report("unanswered")
        if parser.draft.stop is None:
            raise failure

    async def get(self, url: str, headers: dict[str, str], timeout: float) -> Any:
        """A JSON document from this endpoint's server, or None whatever goes wrong."""
        with contextlib.suppress(Failure, ModelError, *BROKEN, OSError, ValueError, RecursionError):
            async with asyncio.timeout(timeout), self._exchange("GET", url, headers) as response:
                body = await response.read(_LONGEST_LISTING)
            if response.status // 100 == 2 and len(body) <= _LONGEST_LISTING:
                return json.loads(body)
        return None

    async def aclose(self) -> None:
        self._keeps = False
        for route in self._routes.values():
            await route.aclose()
        await asyncio.sleep(0)  # A transport closes its socket on the loop's next round.

    @contextlib.asynccontextmanager
    async def _exchange(
        self, method: str, url: str, headers: dict[str, str], body: bytes = b""
    ) -> AsyncIterator[Response]:
        own = {"user-agent": f"tiller/{__version__}", "accept-encoding": "identity"}
        own |= {"accept": "*/*"} | ({} if self._keeps else {"connection": "close"})
        for _ in range(_MOST_REDIRECTS + 1):
            route = await self._route_to(url)
            raw = await route.send(method, url, own | headers, body)
            response = Response(raw)
            try:
                # llama.cpp drops about half of the streams that reuse a connection.
                self._keeps = self._keeps and response.headers.get("server") != "llama.cpp"
                if route.proxy and url.startswith("http:") and _is_from_proxy(response):
                    raise route.refused_by_proxy(str(response.status))
                if not (moved := _moved_to(url, response)):
                    yield response
                    return
                url = moved
            finally:
                if not self._keeps:
                    await response.socket.aclose()
                await raw.aclose()
        raise Failure("not_found", f"it redirects more than {_MOST_REDIRECTS} times")

    async def _route_to(self, url: str) -> Route:
        if (origin := urlsplit(url)[:2]) not in self._routes:
            route = await asyncio.to_thread(Route, url, self._endpoint.environ)
            self._routes.setdefault(origin, route)
        return self._routes[origin]

    def _timed_out(self, started: bool) -> Failure:
        setting = "idle_timeout" if started else "first_token_timeout"
        seconds = getattr(self._endpoint.options, setting)
        what = "the reply stalled for" if started else "no reply began within"
        where = f"[providers.{self._endpoint.provider}]"
        return Failure("passing", f"{what} {seconds:g} s ({setting} under {where} in config.toml)")


def _is_from_proxy(response: Response) -> bool:
    """Without a tunnel, a proxy answers in the server's place. Servers refuse in JSON."""
    return response.status == 407 or (response.status == 403 and "json" not in response.kind)


def _moved_to(url: str, response: Response) -> str | None:
    """The key goes along, so only within the server, or from its HTTP to its HTTPS."""
    if response.status not in (307, 308) or "location" not in response.headers:
        return None
    with contextlib.suppress(ValueError):
        old, new = urlsplit(url), urlsplit(urljoin(url, response.headers["location"]))
        secured = (old.scheme, new.scheme) == ("http", "https") and old.hostname == new.hostname
        if _origin(old) == _origin(new) or (secured and new.port != 0):
            return new.geturl() if new.username is None else None
    return None


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    usual_port = 443 if url.scheme == "https" else 80
    return url.scheme, url.hostname, usual_port if url.port is None else url.port


async def _check(response: Response) -> None:
    kind, success = response.kind, response.status // 100 == 2
    if response.status // 100 == 3:
        raise Failure("not_found", f"it redirects to {response.headers.get('location')}")
    if success and "html" in kind:
        raise Failure("not_found", "it answers with a web page")
    if not success or "json" in kind:
        body = await response.read(_LONGEST_ERROR)
        if success and b'"error"' not in body:
            raise Failure("refused", "the server does not stream its replies")
        raise from_response(response.status, response.headers, body)
