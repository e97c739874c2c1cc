"""HTTP to one endpoint. Importing this is slow: `HttpModel` does it in a thread."""

import asyncio
import contextlib
import importlib
import json
import os
import ssl
import time
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx2

from engine.providers.endpoint import Endpoint
from engine.providers.failures import Failure, from_response
from engine.providers.model import Emit, ModelError
from engine.providers.pump import Pump
from engine.providers.wires.base import Parser
from engine.version import __version__

_CONNECT_TIMEOUT = 15
_LONGEST_ERROR = 2**16
_LONGEST_LISTING = 2**24


@cache
def _certificates(*_sources: str | None) -> ssl.SSLContext:
    """They take most of a megabyte, so the sessions of one process share them."""
    return httpx2.create_ssl_context()


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        """Blocks while certificates and the network backend load."""
        self._endpoint = endpoint
        secure = endpoint.base_url.startswith("https:")
        sources = map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR"))
        try:
            self._client = httpx2.AsyncClient(
                # An empty context trusts nobody, and costs nothing to make.
                verify=_certificates(*sources)
                if secure
                else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=secure or not endpoint.loopback,
                timeout=httpx2.Timeout(None, connect=_CONNECT_TIMEOUT),
                limits=httpx2.Limits(keepalive_expiry=120),
                headers={"user-agent": f"tiller/{__version__}"},
            )
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise ModelError(
                f"Cannot set up HTTP: {error}. Check the proxy and certificate variables."
            ) from error
        if not endpoint.options.keep_alive:
            self._client.headers["connection"] = "close"
        # These would otherwise be imported on the loop, by the first request.
        for module in ("httpcore2._backends.anyio", "anyio._backends._asyncio"):
            with contextlib.suppress(ImportError):
                importlib.import_module(module)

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
                on_http(f"POST {urlsplit(url).path} {status} {elapsed:.0f} ms")

        try:
            async with (
                pump.deadline,
                self._client.stream("POST", url, headers=headers, content=body) as response,
            ):
                answered = True
                report(response.status_code)
                self._notice_server(response)
                await _check(response)
                await pump.run(response.aiter_bytes())
            failure = Failure("passing", "the stream ended before the reply did")
        except TimeoutError:
            failure = self._timed_out(pump.started)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            failure = Failure("unreachable", str(error) or "no answer")
        except (httpx2.InvalidURL, UnicodeError) as error:
            failure = Failure("not_found", str(error))
        except (httpx2.HTTPError, ssl.SSLError):
            failure = Failure("passing", "the connection broke before the reply ended")
        finally:
            if not answered:
                report("unanswered")
        if parser.draft.stop is None:
            raise failure

    async def get(self, url: str, headers: dict[str, str], timeout: float) -> Any:
        """A JSON document, or None whatever goes wrong."""
        with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError):
            async with (
                asyncio.timeout(timeout),
                self._client.stream("GET", url, headers=headers) as response,
            ):
                self._notice_server(response)
                body = await _read(response, _LONGEST_LISTING)
            if response.is_success:
                return json.loads(body)
        return None

    async def aclose(self) -> None:
        await self._client.aclose()

    def _notice_server(self, response: httpx2.Response) -> None:
        # llama.cpp drops about half of the streams that reuse a connection.
        if response.headers.get("server") == "llama.cpp":
            self._client.headers["connection"] = "close"

    def _timed_out(self, started: bool) -> Failure:
        setting = "idle_timeout" if started else "first_token_timeout"
        seconds = getattr(self._endpoint.options, setting)
        what = "the reply stalled for" if started else "no reply began within"
        where = f"[providers.{self._endpoint.provider}]"
        return Failure("passing", f"{what} {seconds:g} s ({setting} under {where} in config.toml)")


async def _check(response: httpx2.Response) -> None:
    kind = response.headers.get("content-type", "").lower()
    if response.is_redirect:
        raise Failure("not_found", f"it redirects to {response.headers.get('location')}")
    if response.is_success and "html" in kind:
        raise Failure("not_found", "it answers with a web page")
    if not response.is_success or "json" in kind:
        body = await _read(response, _LONGEST_ERROR)
        if response.is_success and b'"error"' not in body:
            raise Failure("refused", "the server does not stream its replies")
        raise from_response(response.status_code, response.headers, body)


async def _read(response: httpx2.Response, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)
