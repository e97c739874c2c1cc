"""The way to one server, directly or through a proxy, and why there is none."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit

import httpcore2
from socksio import SOCKSError

from engine.errors import cause_of
from engine.network.certificates import distrust, tls_context
from engine.network.proxies import proxy_for
from engine.providers.failures import Failure
from engine.providers.http.sockets import Backend, Stream
from engine.providers.model import ModelError

CONNECT_TIMEOUT = 15
BROKEN = (httpcore2.NetworkError, httpcore2.ProtocolError)

# A proxy says this when the server behind it does not answer, which may pass.
_NOT_THE_PROXYS_FAULT = ("5", "Proxy Server could not connect")


class _Progress:
    """How far a request got, from httpcore2's trace."""

    def __init__(self) -> None:
        self.connecting = asyncio.timeout(CONNECT_TIMEOUT)
        self.dialled: Stream | None = None
        self.sent = False

    async def __call__(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(".connect_tcp.complete"):
            self.dialled = info["return_value"]
        elif event.endswith(".send_request_headers.started"):
            self.sent = info["request"].method != b"CONNECT"
            if self.sent and not self.connecting.expired():
                self.connecting.reschedule(None)


class Route:
    def __init__(self, url: str, environ: Mapping[str, str]) -> None:
        """Blocks while certificates load."""
        parts = urlsplit(url)
        self._shown = f"{parts.scheme}://{parts.netloc}"
        try:
            self._host = parts.netloc.encode("idna").decode()
            self.proxy = proxy = proxy_for(url, environ)
            secure = parts.scheme == "https" or (proxy and proxy.url.startswith("https:"))
            tls = tls_context(environ) if secure else None
        except ValueError as error:
            raise ModelError(f"Cannot reach {self._shown}: {error}.") from None
        self._origin = f"{parts.scheme}://{self._host}"
        self._first = httpcore2.URL(proxy.url if proxy else self._origin).origin
        self._first_tls = tls if self._first.scheme == b"https" else None
        via = None
        if proxy:
            login = (proxy.login[0].encode(), proxy.login[1].encode()) if proxy.login else None
            via = httpcore2.Proxy(proxy.url, login, ssl_context=self._first_tls)
        self._backend = Backend()
        self._pool = httpcore2.AsyncConnectionPool(
            tls, via, max_connections=None, network_backend=self._backend
        )

    async def connect_ahead(self) -> None:
        if any(connection.is_idle() for connection in self._pool.connections):
            return
        with contextlib.suppress(TimeoutError, httpcore2.ConnectError):
            async with asyncio.timeout(CONNECT_TIMEOUT):
                host, port = self._first.host.decode(), self._first.port
                await self._backend.connect_ahead(host, port, self._first_tls)

    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> httpcore2.Response:
        """Returns once the head of the answer is here. The caller closes the response."""
        parts = urlsplit(url)
        target = quote(f"{parts.path}?{parts.query}".removesuffix("?"), safe="/%?=&:@+,;!$'()*")
        length = {"content-length": str(len(body))} if body else {}
        fields = [*{"host": self._host, **headers, **length}.items()]
        while True:
            progress = _Progress()
            request = httpcore2.Request(
                method,
                self._origin + target,
                headers=[(name.encode(), value.encode()) for name, value in fields],
                content=body,
                extensions={"trace": progress},
            )
            try:
                async with progress.connecting:
                    return await self._pool.handle_async_request(request)
            except BaseException as error:
                if progress.dialled:
                    await progress.dialled.aclose()  # The pool leaves a failed SOCKS one open.
                waited = progress.dialled.ahead if progress.dialled else progress.sent
                # A server may close an idle socket just as a request sets out on it.
                if waited and isinstance(error, BROKEN):
                    continue
                no_way = (TimeoutError, SOCKSError, httpcore2.ProxyError, *BROKEN)
                if progress.sent or not isinstance(error, no_way):
                    raise
                raise self._explain(error) from None

    def refused_by_proxy(self, answer: str) -> ModelError:
        assert self.proxy
        return ModelError(f"Cannot reach {self._shown}: {self.proxy.refusal(answer)}.")

    async def aclose(self) -> None:
        await self._backend.aclose()
        await self._pool.aclose()

    def _explain(self, error: Exception) -> Exception:
        reason = cause_of(error) or "no answer"
        if untrusted := distrust(error):
            return ModelError(f"Cannot reach {self._shown}: {untrusted}.")
        if isinstance(error, SOCKSError):
            return ModelError(f"Cannot reach {self._shown}: {self.proxy} does not speak SOCKS 5.")
        passing = reason.startswith(_NOT_THE_PROXYS_FAULT) and "not allowed" not in reason
        if isinstance(error, httpcore2.ProxyError) and not passing:
            return self.refused_by_proxy(reason)
        through = f"no connection through {self.proxy}: " if self.proxy else ""
        return Failure("unreachable", through + reason)
