"""A plugin's long-lived process: started in the background, and again on use after a crash."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from engine.errors import TillerError, cause_of
from engine.extensions.environment import without_keys
from engine.extensions.logfile import LogFile
from engine.extensions.plugins.commands import resolved
from engine.extensions.plugins.manifest import ExtensionSpec, Plugin
from engine.extensions.plugins.replies import DriverStart, Initialized, OfferedTool
from engine.extensions.plugins.rpc import Peer
from engine.masking import Masker
from engine.process.tasks import track

T = TypeVar("T")

PROTOCOL_VERSION = 1
START_SECONDS = 10.0
_SHUTDOWN_SECONDS = 1.0


class ExtensionTimeout(TillerError, TimeoutError):
    """Hooks report it as they do a command that is too slow."""


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What the plugins of a session share."""

    cwd: Path
    environ: Mapping[str, str]
    on_change: Callable[[], None]
    on_notification: Callable[[str, str, Any], None]
    on_notice: Callable[[str], None]
    provider_keys: Collection[str]

    def environ_for(self, plugin: Plugin) -> dict[str, str]:
        environ = without_keys(self.environ, self.provider_keys, plugin.provider_keys)
        return {**environ, "TILLER_PROJECT_DIR": str(self.cwd), "PWD": str(plugin.folder)}


class Extension:
    def __init__(self, plugin: Plugin, spec: ExtensionSpec, surroundings: Surroundings) -> None:
        self.plugin, self.spec = plugin, spec
        self.tools: tuple[OfferedTool, ...] = ()  # kept through a crash, so requests stay the same
        self.driver: DriverStart | None = None  # the run that the current process started
        self.ready = asyncio.Event()  # the current process has started, or failed to
        self._around = surroundings
        self._lives: set[asyncio.Task[None]] = set()
        self._closed = False
        self._peer = self._start()

    async def request(
        self, method: str, params: dict[str, Any], shape: type[T], timeout: float
    ) -> T:
        return await self._ask(await self.started(), method, params, shape, timeout)

    async def started(self) -> Peer:
        if self._peer.failure and not self._closed:
            self._peer = self._start()
        peer = self._peer
        await self.ready.wait()
        if peer.failure:
            raise TillerError(peer.failure)
        return peer

    async def aclose(self) -> None:
        self._closed = True
        if self.ready.is_set():
            with suppress(TillerError, TimeoutError):
                await self._peer.request("shutdown", {}, _SHUTDOWN_SECONDS)
        self._peer.fail("was stopped")
        await asyncio.shield(asyncio.gather(*self._lives))

    def _start(self) -> Peer:
        name, around = self.plugin.name, self._around
        masker = Masker({})
        masker.add_variables(around.environ_for(self.plugin))
        log = LogFile(f"plugins/{name}", masker)
        peer = Peer(name, log, partial(around.on_notification, name), around.on_notice)
        self.ready, self.driver = asyncio.Event(), None
        track(self._lives, self._live(peer, log, self.ready))
        return peer

    async def _live(self, peer: Peer, log: LogFile, ready: asyncio.Event) -> None:
        folder, environ = self.plugin.folder, self._around.environ_for(self.plugin)
        try:
            await asyncio.to_thread(log.write, b"")  # so that it is there to be named
            argv = resolved((self.spec.command, *self.spec.args), folder, environ)
            await peer.child.start(argv, folder, environ)
            await asyncio.gather(self._initialize(peer, ready), peer.until_failed())
        except (TillerError, OSError, ValueError) as error:
            why = cause_of(error).replace(f"The plugin {self.plugin.name}", "it", 1)
            peer.fail(f"could not start: {why}")
        finally:
            ready.set()
            if peer is self._peer:
                self.driver = None
            if peer.failure and not self._closed:
                self._around.on_notice(f"{peer.failure} It starts again when it is next used.")
            await peer.child.stop()

    async def _initialize(self, peer: Peer, ready: asyncio.Event) -> None:
        params = {
            "protocol_version": PROTOCOL_VERSION,
            "cwd": str(self._around.cwd),
            "permissions": self.spec.permissions,
        }
        tools = (await self._ask(peer, "initialize", params, Initialized, START_SECONDS)).tools
        if tools and "tools.register" not in self.spec.permissions:
            self._around.on_notice(
                f"The tools of the plugin {self.plugin.name} are left out: "
                "its plugin.json lacks the permission `tools.register`."
            )
        elif tools != self.tools:
            self.tools = tools
            self._around.on_change()
        ready.set()

    async def _ask(
        self, peer: Peer, method: str, params: dict[str, Any], shape: type[T], timeout: float
    ) -> T:
        who = f"The plugin {self.plugin.name}"
        try:
            result = await peer.request(method, params, timeout)
            return msgspec.convert({} if result is None else result, shape)
        except TimeoutError:
            raise ExtensionTimeout(f"{who} did not answer {method} in {timeout:g} s.") from None
        except msgspec.ValidationError as error:
            raise TillerError(f"{who} gave a bad reply to {method}: {error}.") from None
