"""The one place where tools start processes."""

import asyncio
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from engine import paths
from engine.process import reaper
from engine.process.lifeline import ANNOUNCED, Lifeline
from engine.tools.channel import Channel
from engine.tools.workspace import Workspace

if TYPE_CHECKING:
    from engine.tools.sandbox.spawner import Spawned, Spawner

_UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL"), "false"),
    # A rebase or a merge goes on with the text that git proposes. An empty message still aborts.
    **dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "echo 'No editor: kept as it is:' >&2"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}
# These would make a line mean something other than what was reviewed.
_DROPPED = ("CDPATH", "BASH_ENV", "BASHOPTS", "SHELLOPTS", "GLOBIGNORE", "BASH_FUNC_")
_TAKE_TERMINAL = (*paths.PYTHON, "-S", str(Path(__file__).with_name("terminal.py")))


class Confinement(Struct, frozen=True):
    variables: Mapping[str, str | None] = {}  # None removes one
    wrapper: Sequence[str] = ()
    spawner: "Spawner | None" = None  # starts it, in a sandbox that is standing
    started: Callable[["RunningCommand | None"], None] = lambda _: None  # None if it could not be


class Exit(Struct, frozen=True):
    status: int | None  # None if it was stopped; negative for a signal
    background: tuple[int, ...] = ()  # these run on until the session ends
    detached: bool = False  # something that Tiller cannot find still holds the output


class RunningCommand:
    """A command, with all that it starts."""

    def __init__(
        self,
        process: "subprocess.Popen[bytes] | Spawned",
        channel: Channel,
        lifeline: Lifeline,
        workspace: Workspace,
    ) -> None:
        self._workspace = workspace
        self.channel = channel
        self.over = False  # nothing is left of it that Tiller should stop
        self._process = process
        self.pid = process.pid
        self._lifeline = lifeline
        lifeline.tell("started", process.pid)
        self._stopped = False
        self.ended = asyncio.create_task(self._watch())

    async def stop(self) -> None:
        if not self.over:
            self._stopped = True
            exited = self._process.returncode is not None
            await asyncio.to_thread(reaper.stop, {self._process.pid: exited})
            await self.channel.drain()
            self._forget()

    async def survivors(self) -> list[int]:
        """What still runs, once the command itself has exited."""
        known = not isinstance(self._process, subprocess.Popen) and self._process.left_nothing
        left = [] if known else await asyncio.to_thread(reaper.members, self._process.pid, True)
        if not left:
            self._forget()
        elif self._process.pid in self._lifeline.sessions:
            self._lifeline.tell("exited", self._process.pid)
        return left

    def set_free(self, output: Path) -> None:
        """Let it outlive Tiller. A copier takes over its output."""
        if not self.channel.closed.is_set():
            environ = self._workspace.environ  # for its secrets
            copier = subprocess.Popen(
                [*paths.PYTHON, "-m", "engine.tools.jobs.copier", output, self._workspace.cwd],
                cwd="/",
                env={name: value for name, value in environ.items() if name != reaper.MARK},
                stdin=self.channel.near_end,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            threading.Thread(target=copier.wait, daemon=True).start()
            self.channel.close()
        self._lifeline.tell("over", self._process.pid)

    def abandon(self) -> None:
        self.ended.cancel()
        self.channel.close()

    def _forget(self) -> None:
        self.over = True
        self._lifeline.tell("over", self._process.pid)
        self._lifeline.close_if_idle()

    async def _watch(self) -> Exit:
        loop, exited = asyncio.get_running_loop(), asyncio.Event()

        def wait() -> None:
            self._process.wait()
            with suppress(RuntimeError):  # a kept job outlives the loop
                loop.call_soon_threadsafe(exited.set)

        # A thread of its own: long commands must not use up the pool that the log writes through.
        threading.Thread(target=wait, daemon=True).start()
        await exited.wait()
        await self.channel.drain()
        if self._stopped:
            return Exit(None)
        left = await self.survivors()
        detached = not left and not self.channel.closed.is_set()
        return Exit(self._process.returncode, tuple(left), detached)


class Processes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lifeline = Lifeline()
        self._children: list[RunningCommand] = []

    def start(
        self,
        argv: Sequence[str],
        sink: Callable[[bytes], None],
        confinement: Confinement | None = None,
        terminal: tuple[int, int] | None = None,
    ) -> RunningCommand:
        """`sink` gets stdout and stderr as they come. Without a terminal there is no stdin."""
        confinement = confinement or Confinement()
        line = [*confinement.wrapper, *(_TAKE_TERMINAL if terminal else ()), *argv]
        channel = Channel(sink, terminal)
        try:
            process = self._spawn(line, channel.far_end, confinement)
        except BaseException:
            confinement.started(None)
            raise
        finally:
            os.close(channel.far_end)
        child = RunningCommand(process, channel, self._lifeline, self._workspace)
        confinement.started(child)
        self._children = [c for c in self._children if not (c.over and c.channel.closed.is_set())]
        self._children.append(child)
        return child

    async def run(self, argv: Sequence[str], sink: Callable[[bytes], None], timeout: float) -> Exit:
        child = self.start(argv, sink)
        try:
            return await self.finish(child, timeout) or Exit(None)
        finally:
            child.channel.sink = lambda _: None

    async def finish(
        self, child: RunningCommand, timeout: float, leave: asyncio.Future[None] | None = None
    ) -> Exit | None:
        """Wait for it; a timeout or cancelling stops it. None if `leave` ended the wait."""
        awaited: list[asyncio.Future[Any]] = [child.ended, leave] if leave else [child.ended]
        try:
            await asyncio.wait(awaited, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if child.ended.done():
                await self._look_over_survivors(child)
                return Exit(None) if child.ended.cancelled() else child.ended.result()
            if leave and leave.done():
                return None
            await child.stop()
            return Exit(None)
        except asyncio.CancelledError:
            await asyncio.shield(child.stop())
            raise

    async def aclose(self) -> None:
        """Stop whatever still runs."""
        await self._lifeline.aclose()
        while self._children:
            self._children.pop().abandon()

    async def _look_over_survivors(self, latest: RunningCommand) -> None:
        """The background children of earlier commands may be gone by now."""
        for child in self._children:
            if child is not latest and child.ended.done() and not child.over:
                await child.survivors()

    def _spawn(
        self, argv: Sequence[str], output: int, confinement: Confinement
    ) -> "subprocess.Popen[bytes] | Spawned":
        lifeline, cwd = self._lifeline.open(), self._workspace.cwd
        given = {**self._workspace.environ, **_UNATTENDED, **confinement.variables, "PWD": str(cwd)}
        environ = {n: v for n, v in given.items() if v is not None and not n.startswith(_DROPPED)}
        if confinement.spawner:
            return confinement.spawner.spawn(argv, environ, cwd, output, lifeline)
        return subprocess.Popen(
            [*ANNOUNCED, *argv],
            cwd=cwd,
            env=environ,
            stdin=lifeline,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
