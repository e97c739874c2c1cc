"""The ways to reach a server, as the SDK's pairs of streams."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.extensions.mcp.failures import LoginNeeded
from engine.extensions.mcp.sdk.oauth import authorization
from engine.extensions.mcp.stdio import MAX_MESSAGE_BYTES, Pipes
from engine.tools.web.download import SessionTransport

Streams = tuple[Any, Any]


@asynccontextmanager
async def over_pipes(pipes: Pipes, log: LogFile) -> AsyncIterator[Streams]:
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        while True:
            text = (await pipes.lines.get()).decode(errors="replace")
            try:
                message = jsonrpc_message_adapter.validate_json(text, by_name=False)
            except ValueError:
                log.note(f"Not a protocol message: {text}")
                await asyncio.sleep(0)  # a flood of these must not hold the loop
            else:
                await deliver.send(SessionMessage(message))

    async def write() -> None:
        async for each in collect:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            pipes.write(f"{line}\n".encode())

    with deliver, incoming, outgoing, collect:
        async with anyio.create_task_group() as pumps:
            pumps.start_soon(read)
            pumps.start_soon(write)
            yield incoming, outgoing
            pumps.cancel_scope.cancel()


@asynccontextmanager
async def over_http(
    config: McpServerConfig,
    environ: Mapping[str, str],
    log: LogFile,
    announce_login: Callable[[str], None] | None,
) -> AsyncIterator[Streams]:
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
