"""A server on HTTP, as the SDK's pair of streams."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.extensions.mcp.failures import LoginNeeded
from engine.extensions.mcp.sdk.oauth import authorization
from engine.extensions.mcp.sdk.stdio import MAX_MESSAGE_BYTES
from engine.network.transports import SessionTransport


@asynccontextmanager
async def over_http(
    config: McpServerConfig,
    environ: Mapping[str, str],
    log: LogFile,
    announce_login: Callable[[str], None] | None,
) -> AsyncIterator[tuple[Any, Any]]:
    url = config.url or ""
    if not url.lower().startswith(("http://", "https://")):
        raise TillerError("Its `url` must start with http:// or https://.")
    headers = {name: value.strip() for name, value in config.headers.items()}
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):  # httpx2 would quote the secret
            raise TillerError(f"Its header {name} may only hold printable ASCII.")
    has_key = "authorization" in map(str.lower, headers)

    async with AsyncExitStack() as stack:
        auth = None if has_key else await authorization(url, announce_login)

        async def check(response: httpx2.Response) -> None:
            if response.is_error:
                log.note(f"HTTP {response.status_code} for {response.request.method}")
            if response.status_code == 401 and has_key:
                raise TillerError("It refused the Authorization header (HTTP 401).")
            if response.status_code == 401 and not auth:
                raise LoginNeeded

        client = httpx2.AsyncClient(
            headers=headers,
            auth=auth,
            timeout=httpx2.Timeout(None),  # the lease has the limits
            transport=await asyncio.to_thread(SessionTransport, environ),
            event_hooks={"response": [check]},
        )
        if config.type == "sse":
            transport = sse_client(
                url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
            )
        else:
            await stack.enter_async_context(client)
            transport = streamable_http_client(
                url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES
            )
        yield await stack.enter_async_context(transport)
