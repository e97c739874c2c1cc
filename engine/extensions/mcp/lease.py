"""One server's life: started in the background, and again on use if it has stopped."""

import asyncio
import os
import threading
import zlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, TypeVar

from msgspec.structs import replace

from engine.config.mcp import McpServerConfig
from engine.errors import TillerError
from engine.extensions.logfile import LogFile
from engine.extensions.mcp.catalog import McpCatalog
from engine.extensions.mcp.failures import ConnectionLost, LoginNeeded, SessionExpired
from engine.extensions.mcp.forms import Form
from engine.extensions.mcp.variables import expand
from engine.extensions.mcp.watchers import WATCHERS
from engine.masking import Masker
from engine.process.tasks import track
from engine.protocol.items import Question
from engine.text import printable

if TYPE_CHECKING:
    from engine.extensions.mcp.sdk.connection import McpConnection

T = TypeVar("T")
State = Literal["idle", "connecting", "ready", "failed", "needs login"]

_LOGIN_SECONDS = 300
_GOODBYE_SECONDS = 3
_UNHELD_SECONDS = 300  # that a shared server waits for another session
_IMPORTING = threading.Lock()


class Holder(Protocol):
    def on_change(self) -> None: ...
    def on_notice(self, text: str, /) -> None: ...
    def roots(self) -> Sequence[Path]: ...
    async def on_question(self, question: Question, /) -> str | None: ...


def _import_sdk() -> None:
    with _IMPORTING:
        import engine.extensions.mcp.sdk.connection  # noqa: F401


class _Run:
    """One connection, from the attempt to its end."""

    def __init__(self) -> None:
        self.connection: McpConnection | None = None
        self.greeted = False
        self.settled = asyncio.Event()  # connected, or ended
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.task: asyncio.Task[None]


class Lease:
    def __init__(
        self,
        label: str,
        config: McpServerConfig,
        cwd: Path,
        environ: Mapping[str, str],
    ) -> None:
        self.label, self.config = label, config
        self.state: State = "idle"
        self.problem = ""
        self.starts = 0
        self.catalog = McpCatalog()  # outlasts the connection, so the model's tools stay the same
        self.masker = Masker(environ)
        self.masker.add_variables(config.env | config.headers)
        self.log = LogFile(f"mcp/{label}-{zlib.crc32(bytes(cwd)):08x}", self.masker)
        self.holders: list[Holder] = []
        self._cwd, self._environ = cwd, environ
        self._run: _Run | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None  # to give up connecting, or to go idle
        self._callers: list[Holder] = []  # of the requests under way
        self._questions: set[asyncio.Task[str | None]] = set()
        self._answered = 0
        self._legacy = False  # it ends on hearing anything before `initialize`

    def start(self, after: Iterable[asyncio.Task[None]] = ()) -> None:
        if self._run is None:
            self.restart(after=after)
        self._tell_host()

    def restart(self, login: bool = False, after: Iterable[asyncio.Task[None]] = ()) -> None:
        self._end(self._run, "idle", "It was reconnected.")
        self._run = run = _Run()
        self.starts += 1
        self.state, self.problem = "connecting", ""
        run.task = track(self._tasks, self._serve(run, {*self._tasks, *after}, login))
        self._tell_host()

    def stop(self) -> set[asyncio.Task[None]]:
        """The tasks end when its processes are gone."""
        self._end(self._run, "idle", "It was stopped.")
        return set(self._tasks)

    async def settled(self) -> None:
        while self._run and not self._run.settled.is_set():
            await self._run.settled.wait()

    async def request(self, caller: Holder, ask: Callable[["McpConnection"], Awaitable[T]]) -> T:
        self._callers.append(caller)
        try:
            try:
                return await self._attempt(ask)
            except SessionExpired:
                return await self._attempt(ask)
        except TillerError as error:
            raise TillerError(self._about(str(error))) from None
        finally:
            self._callers.remove(caller)
            for question in () if self._callers else self._questions:
                question.cancel()
            self.idle_later()

    async def _attempt(self, ask: Callable[["McpConnection"], Awaitable[T]]) -> T:
        self.start()
        await self.settled()
        if not (run := self._run) or not run.connection:
            raise TillerError(self.problem or "It was stopped.")
        reply, limit = asyncio.ensure_future(ask(run.connection)), self.config.call_timeout
        try:
            answered = None
            # The user's time over a question is not the server's.
            while not (reply.done() or run.ended.done()) and (
                self._questions or answered != self._answered
            ):
                answered = self._answered
                await asyncio.wait((reply, run.ended), timeout=limit, return_when="FIRST_COMPLETED")
            if reply.done():
                return reply.result()
        except SessionExpired as error:
            self._end(run, "idle", str(error))
            raise
        except (ConnectionLost, LoginNeeded) as error:
            # A transport that breaks fails its requests first, and tells why on its way out.
            await asyncio.wait((run.ended,), timeout=0.2)
            self._fail(run, error)
        finally:
            reply.cancel()  # the SDK tells the server
        if run.ended.done():
            raise TillerError(run.ended.result())
        raise TillerError(f"No answer within {limit:g} s. `call_timeout` sets that limit.")

    async def _serve(self, run: _Run, earlier: set[asyncio.Task[None]], login: bool) -> None:
        try:
            if earlier:  # two copies of a server may fight over a port or a lock
                await asyncio.wait(earlier)
            config = expand(self.config, self._environ)
            await asyncio.to_thread(_import_sdk)
            from engine.extensions.mcp.sdk.connection import connect

            def lost(reason: str) -> None:
                self._fail(run, ConnectionLost(reason))

            limit = _LOGIN_SECONDS if login else config.connect_timeout
            late = f"It was not ready within {limit:g} s."
            self._set_timer(limit, lambda: self._fail(run, TillerError(late)))
            announce = self._notify if login else None
            async with connect(
                config,
                self._cwd,
                self._environ,
                self.log,
                lost,
                announce,
                roots=partial(self._roots, config),
                form=lambda message: Form(self.label, message, self._put_to_user),
                legacy=self._legacy,
            ) as link:
                run.greeted = True
                self._publish(await link.catalog())
                if run is not self._run:
                    return
                run.connection, self.state = link, "ready"
                run.settled.set()
                self._tell_host()
                self.idle_later()
                if login:
                    self._notify("Connected.")
                async for catalog in link.changes():
                    self._publish(catalog)
        except Exception as error:
            self._fail(run, error)

    def _roots(self, config: McpServerConfig) -> Sequence[Path]:
        """A server lets roots replace the folders in its arguments, so any of those stand."""
        script = os.path.basename(config.command or "").startswith(("node", "python", "bun"))
        folder = self._cwd / os.path.expanduser(config.cwd or "")
        last_first = (
            folder / os.path.expanduser(arg or "\0") for arg in reversed(config.args[script:])
        )
        named = [Path(os.path.abspath(each)) for each in takewhile(os.path.isdir, last_first)]
        held = (root for holder in self.holders for root in holder.roots())
        return named[::-1] or list(dict.fromkeys((self._cwd, *held)))

    async def _put_to_user(self, question: Question) -> str | None:
        if not (holders := self._callers or self.holders):
            return None
        asking = track(self._questions, holders[-1].on_question(question))
        try:
            await asyncio.wait([asking])
            return None if asking.cancelled() else asking.result()
        finally:
            asking.cancel()
            self._answered += 1

    def _publish(self, catalog: McpCatalog) -> None:
        only, off = self.config.enabled_tools, self.config.disabled_tools
        kept = {
            n: t for n, t in catalog.tools.items() if n not in off and (only is None or n in only)
        }
        catalog = replace(catalog, tools=kept)
        if catalog != self.catalog:
            self.catalog = catalog
            for holder in self.holders:
                holder.on_change()

    def _fail(self, run: _Run, error: Exception) -> None:
        if run is not self._run:
            return
        reason = printable(self.masker.mask(str(error) or type(error).__name__))[:500]
        self.log.note(reason)
        if (
            isinstance(error, ConnectionLost)
            and self.config.command
            and not (run.greeted or self._legacy)
        ):
            self._legacy = True
            self.starts -= 1
            return self.restart()
        if isinstance(error, LoginNeeded):
            self._end(run, "needs login", f"{reason} Run /mcp login {self.label}")
        else:
            self._end(run, "failed", f"{reason} See /mcp logs {self.label}")
        self._notify(self.problem)

    def _end(self, run: _Run | None, state: State, reason: str) -> None:
        if run is None or run is not self._run:
            return
        self._run, self.state = None, state
        self.problem = "" if state == "idle" else reason
        if self._timer:
            self._timer.cancel()
        run.ended.set_result(reason)
        run.settled.set()
        run.task.cancel()
        self._tell_host()
        # A remote server may never answer the request that closes its session.
        insist = asyncio.get_running_loop().call_later(_GOODBYE_SECONDS, run.task.cancel)
        run.task.add_done_callback(lambda _: insist.cancel())

    def idle_later(self) -> None:
        """It may hold state, so only a setting stops one that a session has."""
        if self.state != "ready":
            return
        if seconds := self.config.idle_timeout or (None if self.holders else _UNHELD_SECONDS):
            self._set_timer(seconds, self._expire)
        elif self._timer:
            self._timer.cancel()

    def _expire(self) -> None:
        if not self._callers:
            self.stop()

    def _set_timer(self, seconds: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, action)

    def _tell_host(self) -> None:
        for watcher in WATCHERS if self.config.shared else ():
            watcher(self)

    def _notify(self, text: str) -> None:
        for holder in self.holders:
            holder.on_notice(self._about(text))

    def _about(self, text: str) -> str:
        return f"MCP server {self.label}: {text}"
