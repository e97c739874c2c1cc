"""The way to a server: directly or through a proxy, with or without TLS."""

import asyncio
import ssl
from base64 import b64encode
from urllib.parse import SplitResult, quote, unquote, urlsplit

import h11

from engine.providers.endpoint import Endpoint
from engine.providers.failures import Failure
from engine.providers.http.channel import Channel

CONNECT_TIMEOUT = 15


class Route:
    def __init__(self, endpoint: Endpoint) -> None:
        """Blocks while certificates load. A bad one or a bad proxy is a ValueError or OSError."""
        self._url = url = urlsplit(endpoint.base_url)
        self._proxy = None if endpoint.loopback else _proxy_for(endpoint)
        secure = any(each and each.scheme == "https" for each in (url, self._proxy))
        self._tls = _tls_context(endpoint) if secure else None
        self._host = url.netloc.encode("idna").decode()
        self._forwarded = self._proxy and url.scheme == "http"
        self.headers = {"host": self._host} | (self._proxy_login() if self._forwarded else {})

    def target(self, url: str) -> str:
        parts = urlsplit(url)
        path = quote(f"{parts.path}?{parts.query}".removesuffix("?"), safe="/%?=&:@+,;!$'()*")
        return f"http://{self._host}{path}" if self._forwarded else path

    async def dial(self) -> Channel:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                return await self._dial()
        except (OSError, h11.ProtocolError) as error:
            through = f" (through the proxy {self._proxy.hostname})" if self._proxy else ""
            raise Failure("unreachable", f"{str(error) or 'no answer'}{through}") from None

    async def _dial(self) -> Channel:
        loop, first = asyncio.get_running_loop(), self._proxy or self._url
        _, channel = await loop.create_connection(
            Channel,
            first.hostname or "",
            _port(first),
            ssl=self._tls if first.scheme == "https" else None,
            happy_eyeballs_delay=0.25,
        )
        if self._proxy and self._tls and not self._forwarded:
            try:
                await self._tunnel(channel, self._tls)
            except BaseException:
                channel.close()
                raise
        return channel

    async def _tunnel(self, channel: Channel, tls: ssl.SSLContext) -> None:
        address = self._host if self._url.port else f"{self._host}:443"
        answer = await channel.request("CONNECT", address, {"host": address, **self._proxy_login()})
        if answer.status_code // 100 != 2:
            raise ConnectionError(f"HTTP {answer.status_code}")
        channel.restart()
        secured = await asyncio.get_running_loop().start_tls(
            channel.transport, channel, tls, server_hostname=self._url.hostname
        )
        assert secured
        channel.transport = secured

    def _proxy_login(self) -> dict[str, str]:
        if not (proxy := self._proxy) or proxy.username is None:
            return {}
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        return {"proxy-authorization": f"Basic {b64encode(login.encode()).decode()}"}


def _port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _proxy_for(endpoint: Endpoint) -> SplitResult | None:
    from engine.network import proxy_for

    if not (address := proxy_for(endpoint.base_url, endpoint.environ)):
        return None
    proxy = urlsplit(address)
    if proxy.scheme not in ("http", "https") or not (proxy.hostname and _port(proxy)):
        raise ValueError("the proxy must be an http:// or https:// address")
    return proxy


def _tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    from engine.network import tls_context

    return tls_context(endpoint.environ)
