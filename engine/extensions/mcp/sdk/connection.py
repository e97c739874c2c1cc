"""A live connection, in Tiller's types and with Tiller's errors."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.oauth import (
    AuthorizationFailedError,
    AuthorizationRequiredError,
    OAuthError,
    PreRegistrationRequiredError,
)
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.extensions.mcp.catalog import McpCatalog, McpPrompt, PromptArgument
from engine.extensions.mcp.failures import ConnectionLost, LoginNeeded, SessionExpired
from engine.extensions.mcp.forms import Form
from engine.extensions.mcp.sdk import content
from engine.extensions.mcp.sdk.listings import mend_tool_list
from engine.extensions.mcp.sdk.remote import over_http
from engine.extensions.mcp.sdk.stdio import over_stdio
from engine.extensions.mcp.tool import Refuses
from engine.protocol.items import Attachment, Item, ToolSpec
from engine.text import one_line
from engine.tools.tool import Output
from engine.version import __version__

_MAX_LISTED = 1000
_INSTRUCTION_CHARS = 4000
_RELIST_SECONDS = 0.1
_LIST_CHANGED = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)


class McpConnection:
    def __init__(self, client: Client, stale: asyncio.Event, log: LogFile, patience: float) -> None:
        self._client, self._stale, self._log = client, stale, log
        self._patience = patience

    async def catalog(self) -> McpCatalog:
        client, offers = self._client, self._client.server_capabilities
        tools = await self._pages(client.list_tools, "tools") if offers.tools else []
        prompts, resources, templates = await asyncio.gather(
            self._extras(offers.prompts, client.list_prompts, "prompts"),
            self._extras(offers.resources, client.list_resources, "resources"),
            self._extras(offers.resources, client.list_resource_templates, "resource_templates"),
        )
        described = {str(r.uri): r for r in resources} | {t.uri_template: t for t in templates}
        return McpCatalog(
            {t.name: ToolSpec(t.name, t.description or "", t.input_schema) for t in tools},
            {prompt.name: _prompt(prompt) for prompt in prompts},
            {uri: one_line(each.description or each.name, 300) for uri, each in described.items()},
            bool(offers.resources),
            (client.instructions or "").strip()[:_INSTRUCTION_CHARS],
        )

    async def changes(self) -> AsyncIterator[McpCatalog]:
        while await self._stale.wait():
            await asyncio.sleep(_RELIST_SECONDS)  # notifications come in bursts
            self._stale.clear()
            try:
                catalog = await asyncio.wait_for(self.catalog(), self._patience)
            except (MCPError, OAuthError, ValidationError, TimeoutError) as error:
                self._log.note(f"Keeping the old lists: {_explained(error)}")
            else:
                yield catalog

    async def subscribe(self) -> None:
        """Newer servers tell of changes only on request. Older ones need none."""
        offers = self._client.server_capabilities
        tools, prompts, resources = (
            bool(offer and offer.list_changed)
            for offer in (offers.tools, offers.prompts, offers.resources)
        )
        if not (tools or prompts or resources):
            return
        for attempt in count():
            try:
                async with self._client.listen(
                    tools_list_changed=tools,
                    prompts_list_changed=prompts,
                    resources_list_changed=resources,
                ) as events:
                    self._stale.set()  # the last listing may have come before the subscription
                    async for _ in events:
                        self._stale.set()
                return
            except SubscriptionLost:  # a proxy may cut a stream that is quiet
                await asyncio.sleep(_RELIST_SECONDS * 2 ** min(attempt, 10))
            except (ListenNotSupportedError, MCPError, OAuthError):
                return

    async def call_tool(self, name: str, args: dict[str, Any], refuses: Refuses) -> Output:
        with _explaining():
            result = await self._client.call_tool(name, args)
        return await asyncio.to_thread(content.tool_output, result, refuses)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> list[Item]:
        with _explaining():
            result = await self._client.get_prompt(name, arguments)
        return await asyncio.to_thread(content.prompt_items, result)

    async def read_resource(self, uri: str) -> Attachment:
        with _explaining():
            result = await self._client.read_resource(uri)
        return await asyncio.to_thread(content.resource_attachment, result)

    async def _extras(
        self, offered: object, fetch: Callable[..., Awaitable[Any]], kind: str
    ) -> list[Any]:
        """A server that cannot list these keeps its tools."""
        try:
            async with asyncio.timeout(self._patience / 3):
                return await self._pages(fetch, kind) if offered else []
        except (MCPError, ValidationError, TimeoutError) as error:
            self._log.note(f"Cannot list its {kind}: {_explained(error)}")
            return []

    async def _pages(self, fetch: Callable[..., Awaitable[Any]], kind: str) -> list[Any]:
        found: list[Any] = []
        seen: set[str | None] = set()
        cursor = None
        while cursor not in seen and len(found) <= _MAX_LISTED:
            seen.add(cursor)
            page = await fetch(cursor=cursor)
            found += getattr(page, kind)
            cursor = page.next_cursor
            # An empty cursor ends the list for older servers. For newer ones it is like any other.
            if not cursor and self._client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
                break
        if len(found) > _MAX_LISTED:
            self._log.note(f"Only its first {_MAX_LISTED} {kind} are used.")
        return found[:_MAX_LISTED]


@asynccontextmanager
async def connect(
    config: McpServerConfig,
    cwd: Path,
    environ: Mapping[str, str],
    log: LogFile,
    on_lost: Callable[[str], None],
    announce_login: Callable[[str], None] | None,
    *,
    roots: Callable[[], Sequence[Path]],
    form: Callable[[str], Form],
    legacy: bool,
) -> AsyncIterator[McpConnection]:
    """`form` is given a server's message to the user. `legacy` begins with `initialize`."""
    stale = asyncio.Event()

    async def list_roots(context: object) -> types.ListRootsResult:
        listed = [{"uri": root.as_uri(), "name": one_line(root.name)} for root in roots()]
        return types.ListRootsResult.model_validate({"roots": listed})

    async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        if isinstance(params, types.ElicitRequestURLParams):
            return types.ElicitResult(action=await form(params.message).visit(params.url))
        action, given = await form(params.message).fill(params.requested_schema)
        return types.ElicitResult(action=action, content=given)

    async def hear(message: object) -> None:
        if isinstance(message, _LIST_CHANGED):
            stale.set()
        elif isinstance(message, types.LoggingMessageNotification):
            log.note(f"{message.params.level}: {message.params.data}")

    if config.command:
        transport = over_stdio(config, cwd, environ, log, on_lost)
    else:
        transport = over_http(config, environ, log, announce_login)
    with _explaining():
        async with Client(
            transport,
            client_info=types.Implementation(name="tiller", version=__version__),
            message_handler=hear,
            list_roots_callback=list_roots,
            elicitation_callback=elicit,
            middleware=[partial(mend_tool_list, log)],
            mode="legacy" if legacy or config.type == "sse" else "auto",
            log_level="info",  # newer servers send no log messages unless asked
            cache=None,
            validate_tool_results=False,  # the call has run, so the model should see its result
        ) as client:
            connection = McpConnection(client, stale, log, config.connect_timeout)
            subscription = asyncio.create_task(connection.subscribe())
            try:
                yield connection
            finally:
                subscription.cancel()


def _prompt(prompt: types.Prompt) -> McpPrompt:
    arguments = (PromptArgument(arg.name, bool(arg.required)) for arg in prompt.arguments or ())
    return McpPrompt(
        prompt.name, one_line(prompt.description or prompt.title or "", 300), tuple(arguments)
    )


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _explained(error) from None


def _explained(error: BaseException) -> TillerError:
    match error:
        case TillerError():
            return error
        case BaseExceptionGroup():
            return _explained(error.exceptions[0])
        case AuthorizationRequiredError():
            return LoginNeeded()
        case AuthorizationFailedError() if error.error_code:
            return TillerError(f"The login was refused: {error.description or error.error_code}.")
        case PreRegistrationRequiredError():
            return TillerError("Its login takes no new clients. Put a token in `headers`.")
        case SessionNotFoundError():
            return SessionExpired("It has forgotten this session.")
        case ConnectionClosedError():
            return ConnectionLost("The connection was lost.")
        case httpx2.HTTPStatusError():  # its own text quotes the URL, which may hold a key
            return ConnectionLost(f"It answered HTTP {error.response.status_code}. Check `url`.")
        case httpx2.TransportError():
            return ConnectionLost(f"It cannot be reached: {str(error) or type(error).__name__}.")
        case ValidationError():
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            return TillerError(f"Its answer breaks the protocol at {where}: {first['msg']}.")
    return TillerError(f"{(str(error) or type(error).__name__).rstrip('.')}.")
