"""A session's MCP servers."""

import asyncio
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.environment import without_keys
from engine.extensions.mcp import reports
from engine.extensions.mcp.catalog import McpCatalog, McpPrompt, qualified_names, server_labels
from engine.extensions.mcp.forms import Ask
from engine.extensions.mcp.lease import Lease
from engine.extensions.mcp.prompt_arguments import fill_arguments
from engine.extensions.mcp.resource_tools import ListResources, ReadResource
from engine.extensions.mcp.tool import McpTool, Refuses
from engine.extensions.mcp.variables import expand
from engine.masking.values import PROVIDER_KEYS
from engine.protocol.items import Attachment, Item, Question
from engine.protocol.views import Report
from engine.tools.tool import Output, Tool

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:.")
_RESTARTED = "[Your session with this server has restarted. What it held in memory is gone.]"
_SHARED: dict[tuple[asyncio.AbstractEventLoop, str, Path, bytes], Lease] = {}


class McpServers:
    def __init__(
        self,
        cwd: Path,
        environ: Mapping[str, str],
        on_change: Callable[[], None],
        on_notice: Callable[[str], None],
        provider_keys: Collection[str] = PROVIDER_KEYS,
        ask: Ask | None = None,
        roots: Callable[[], Sequence[Path]] = tuple,
    ) -> None:
        """`roots` gives the session's folders besides `cwd`."""
        self.on_change, self.on_notice, self._ask, self.roots = on_change, on_notice, ask, roots
        self._provider_keys = provider_keys
        self._cwd, self._environ = cwd, environ
        self._names: dict[str, str] = {}  # by label; disabled servers too
        self._leases: dict[str, Lease] = {}
        self._last_called: dict[str, tuple[Lease, int] | None] = {}  # which start of each
        self._stopping: set[asyncio.Task[None]] = set()

    def configure(self, servers: Mapping[str, McpServerConfig]) -> None:
        """Servers whose settings are unchanged run on."""
        self._names = server_labels(servers)
        wanted = {label: servers[name] for label, name in self._names.items()}
        offered = _catalogs(self._leases)
        for label, lease in list(self._leases.items()):
            if wanted.get(label) != lease.config:
                self._release(self._leases.pop(label), keep_shared=False)
        self._leases = {
            label: self._leases.get(label) or self._acquire(label, config)
            for label, config in wanted.items()
            if config.enabled
        }
        if _catalogs(self._leases) != offered:
            asyncio.get_running_loop().call_soon(self.on_change)

    async def on_question(self, question: Question) -> str | None:
        return await self._ask(question) if self._ask else None

    @property
    def starting(self) -> bool:
        return any(lease.state == "connecting" for lease in self._leases.values())

    async def wait_ready(self, timeout: float | None) -> None:
        """Until each server has connected or failed. Those that are late get a notice."""
        try:
            async with asyncio.timeout(timeout):
                for lease in list(self._leases.values()):
                    await lease.settled()
        except TimeoutError:
            for label, lease in self._leases.items():
                if lease.state == "connecting":
                    self.on_notice(f"MCP server {label}: Still connecting. Going on without it.")

    def tools(self) -> list[McpTool]:
        return [
            McpTool(name, lease.catalog.tools[own], partial(self._call, label))
            for label, lease in self._leases.items()
            for name, own in qualified_names(label, lease.catalog.tools).items()
        ]

    def resource_tools(self) -> list[Tool[Any]]:
        return [ListResources(self), ReadResource(self)] if self.resources() else []

    def instructions(self) -> dict[str, str]:
        """By label."""
        return {label: lease.catalog.instructions for label, lease in self._leases.items()}

    async def _call(self, label: str, name: str, args: dict[str, Any], refuses: Refuses) -> Output:
        """The lease is found at each call: the server's settings may have changed since."""
        lease = self._lease(label)
        output = await lease.request(self, lambda link: link.call_tool(name, args, refuses))
        now = lease, lease.starts
        before, self._last_called[label] = self._last_called.get(label, now), now
        if before != now:
            return msgspec.structs.replace(output, content=f"{_RESTARTED}\n{output.content}")
        return output

    def were_used(self, tools: Collection[str]) -> None:
        """The conversation called these before this process or waking had it."""
        for label, lease in self._leases.items():
            if lease.state != "ready" and any(t.startswith(f"mcp__{label}__") for t in tools):
                self._last_called[label] = None

    def prompts(self) -> list[McpPrompt]:
        return [
            msgspec.structs.replace(lease.catalog.prompts[own], name=name)
            for label, lease in self._leases.items()
            for name, own in qualified_names(label, lease.catalog.prompts).items()
        ]

    async def get_prompt(self, name: str, arg: str) -> list[Item]:
        for label, lease in self._leases.items():
            if own := qualified_names(label, lease.catalog.prompts).get(name):
                break
        else:
            raise TillerError(f"No MCP server offers /{name}. /mcp NAME lists a server's prompts.")
        arguments = fill_arguments(name, lease.catalog.prompts[own], arg)
        return await lease.request(self, lambda link: link.get_prompt(own, arguments))

    def resources(self) -> dict[str, str]:
        """Descriptions, by the mention that attaches each."""
        return {
            f"{label}:{uri}": description
            for label, lease in self._leases.items()
            for uri, description in (lease.catalog.resources or {"": "Any URI"}).items()
            if lease.catalog.has_resources
        }

    def owns(self, mention: str) -> bool:
        """Unlisted URIs count too: a server may have templates."""
        label, _, uri = mention.partition(":")
        return label in self._leases and bool(_URI.match(uri))

    async def read_resource(self, mention: str) -> Attachment:
        label, _, uri = mention.partition(":")
        found = await self._lease(label).request(self, lambda link: link.read_resource(uri))
        text = self._lease(label).masker.mask(found.text)
        return msgspec.structs.replace(found, name=mention, text=text)

    async def command(self, arg: str) -> Report:
        verb, _, name = " ".join(arg.split()).partition(" ")
        match verb.lower(), name:
            case "", _:
                return reports.overview(self._names, self._leases)
            case "logs" | "reconnect" | "login" as word, "" if word not in self._names:
                raise TillerError(f"Name a server, as in /mcp {word} NAME. /mcp lists them.")
            case "logs", _ if name:
                return reports.logs(self._lease(name))
            case "reconnect", _ if name:
                (lease := self._lease(name)).restart()
                await lease.settled()
                return Report(reports.status(lease))
            case "login", _ if name:
                return Report(self._login(self._lease(name)))
        return reports.details(self._lease(arg.strip()))

    async def aclose(self) -> None:
        leases, self._leases = self._leases, {}
        for lease in leases.values():
            self._release(lease, keep_shared=True)
        if self._stopping:
            await asyncio.wait(self._stopping)

    def _login(self, lease: Lease) -> str:
        if not lease.config.url:
            raise TillerError(f"{lease.label} is a local program. Give it its keys through `env`.")
        if "authorization" in map(str.lower, lease.config.headers):
            raise TillerError(f"{lease.label} has an Authorization header. Remove that to log in.")
        lease.restart(login=True)
        return f"Logging in to {lease.label}. Its address follows."

    def _lease(self, wanted: str) -> Lease:
        if wanted in self._leases:
            return self._leases[wanted]
        for label, name in self._names.items():
            if wanted.lower() in (label.lower(), name.lower()):
                if label not in self._leases:
                    raise TillerError(f"MCP server {label} is disabled in its settings.")
                return self._leases[label]
        known = ", ".join(self._names) or "none"
        raise TillerError(
            f"There is no MCP server {wanted!r} (known: {known}). Try {reports.USAGE}."
        )

    def _acquire(self, label: str, config: McpServerConfig) -> Lease:
        texts = [config.command or config.url or "", *config.args]
        texts += [*config.env.values(), *config.headers.values()]
        environ = without_keys(self._environ, self._provider_keys, texts)
        lease = Lease(label, config, self._cwd, environ)
        if config.shared and (settings := self._expanded(config)):
            lease = _SHARED.setdefault(
                (asyncio.get_running_loop(), label, self._cwd, settings), lease
            )
        lease.holders.append(self)
        lease.start(after=self._stopping)
        lease.idle_later()
        return lease

    def _expanded(self, config: McpServerConfig) -> bytes | None:
        """Sessions with different values, such as two accounts' tokens, must not share."""
        try:
            return ascii(expand(config, self._environ)).encode()
        except TillerError:
            return None  # the lease will report it

    def _release(self, lease: Lease, keep_shared: bool) -> None:
        lease.holders.remove(self)
        lease.idle_later()
        if not lease.holders and not (keep_shared and lease.config.shared):
            for task in lease.stop():
                self._stopping.add(task)
                task.add_done_callback(self._stopping.discard)


def _catalogs(leases: Mapping[str, Lease]) -> dict[str, McpCatalog]:
    return {
        label: lease.catalog for label, lease in leases.items() if lease.catalog != McpCatalog()
    }
