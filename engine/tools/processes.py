"""The one place where tools start processes."""

import asyncio
import os
import socket
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from engine import paths
from engine.process.lifeline import ANNOUNCED, REPORTING, Lifeline
from engine.process.waiting import LOST, Reported
from engine.tools.channel import Channel, open_ends
from engine.tools.jobs.parcel import PackedCommand, Parcel
from engine.tools.running import Exit, RunningCommand
from engine.tools.workspace import Workspace

if TYPE_CHECKING:
    from engine.tools.sandbox.spawner import Spawner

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
        *,
        lasting: bool = False,
    ) -> RunningCommand:
        """`sink` gets stdout and stderr as they come. Without a terminal there is no stdin.

        The status of a `lasting` command can be learned by a process that takes it over.
        """
        confinement = confinement or Confinement()
        line = [*confinement.wrapper, *(_TAKE_TERMINAL if terminal else ()), *argv]
        near_end, far_end = open_ends(terminal)
        channel = Channel(sink, near_end)
        try:
            process = self._spawn(line, far_end, confinement, lasting)
        except BaseException:
            confinement.started(None)
            raise
        finally:
            os.close(far_end)
        child = RunningCommand(process, channel, self._lifeline, self._workspace)
        confinement.started(child)
        self._children = [c for c in self._children if not (c.over and c.channel.closed.is_set())]
        self._children.append(child)
        return child

    def unpack(
        self, packed: PackedCommand, parcel: Parcel, sink: Callable[[bytes], None]
    ) -> RunningCommand:
        line = None if packed.report is None else socket.socket(fileno=parcel.take(packed.report))
        process = Reported(packed.pid, line, packed.status or LOST)
        if packed.output is None:
            output, far_end = open_ends(None)
            os.close(far_end)
        else:
            output = parcel.take(packed.output)
        child = RunningCommand(
            process, Channel(sink, output), self._lifeline, self._workspace, packed.owner
        )
        if packed.free:
            child.release()
        self._children.append(child)
        return child

    async def run(self, argv: Sequence[str], sink: Callable[[bytes], None], timeout: float) -> Exit:
        child = self.start(argv, sink)
        try:
            return await self.finish(child, timeout) or Exit(None)
        finally:
            child.channel.sink = lambda _: None

    async def finish(
        self,
        child: RunningCommand,
        timeout: float,
        leave: asyncio.Future[None] | None = None,
        may_go_on: Callable[[], bool] = lambda: False,
    ) -> Exit | None:
        """Wait for it. Cancelling stops it, and so does the timeout unless it `may_go_on`.

        None if it still runs: after that, or because `leave` ended the wait.
        """
        awaited: list[asyncio.Future[Any]] = [child.ended, leave] if leave else [child.ended]
        try:
            await asyncio.wait(awaited, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if child.ended.done():
                await self._look_over_survivors(child)
                return Exit(None) if child.ended.cancelled() else child.ended.result()
            if (leave and leave.done()) or may_go_on():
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
        self, argv: Sequence[str], output: int, confinement: Confinement, lasting: bool
    ) -> "subprocess.Popen[bytes] | Reported":
        lifeline, cwd = self._lifeline.open(), self._workspace.cwd
        given = {**self._workspace.environ, **_UNATTENDED, **confinement.variables, "PWD": str(cwd)}
        environ = {n: v for n, v in given.items() if v is not None and not n.startswith(_DROPPED)}
        if confinement.spawner:
            return confinement.spawner.spawn(argv, environ, cwd, output, lifeline)

        def start(announcer: Sequence[str], errors: int) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                [*announcer, *argv],
                cwd=cwd,
                env=environ,
                stdin=lifeline,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )

        if not lasting:
            return start(ANNOUNCED, output)
        line, far_end = socket.socketpair()
        with line, far_end:
            process = start(REPORTING, far_end.fileno())
            threading.Thread(target=process.wait, daemon=True).start()
            return Reported(process.pid, line.dup(), LOST)
