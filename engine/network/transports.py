"""Transports for httpx2 that go by a session's variables. Importing this is slow."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

import httpx2
from socksio import SOCKSError

from engine.errors import cause_of
from engine.network.certificates import distrust, tls_context
from engine.network.proxies import Proxy, proxy_for

T = TypeVar("T", httpx2.HTTPTransport, httpx2.AsyncHTTPTransport)


class _Routes(Generic[T]):
    """One of httpx2's own transports for each proxy."""

    def __init__(self, kind: type[T], environ: Mapping[str, str]) -> None:
        self._kind: type[T] = kind
        self._environ = environ
        self.open: dict[Proxy | None, T] = {}
        try:
            self._tls = tls_context(environ)
        except ValueError as error:
            raise httpx2.ConnectError(str(error)) from None

    @contextlib.contextmanager
    def taking(self, request: httpx2.Request) -> Iterator[T]:
        try:
            proxy = proxy_for(str(request.url), self._environ)
        except ValueError as error:
            raise httpx2.ProxyError(str(error)) from None
        if proxy not in self.open:
            tls = self._tls if proxy and proxy.url.startswith("https:") else None
            via = httpx2.Proxy(proxy.url, auth=proxy.login, ssl_context=tls) if proxy else None
            self.open[proxy] = self._kind(verify=self._tls, proxy=via)
        try:
            yield self.open[proxy]
        except (httpx2.ProxyError, SOCKSError) as error:
            raise httpx2.ProxyError(proxy.refusal(str(error)) if proxy else str(error)) from None
        except httpx2.ConnectError as error:
            reason = distrust(error) or (
                proxy and f"no connection through {proxy}: {cause_of(error)}"
            )
            raise httpx2.ConnectError(reason or str(error)) from None


class SessionTransport(httpx2.AsyncBaseTransport):
    def __init__(self, environ: Mapping[str, str]) -> None:
        """Blocks while certificates load."""
        self._routes = _Routes(httpx2.AsyncHTTPTransport, environ)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        with self._routes.taking(request) as transport:
            return await transport.handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._routes.open.values():
            await transport.aclose()


class BlockingTransport(httpx2.BaseTransport):
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._routes = _Routes(httpx2.HTTPTransport, environ)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        with self._routes.taking(request) as transport:
            return transport.handle_request(request)

    def close(self) -> None:
        for transport in self._routes.open.values():
            transport.close()
