"""A command that has been started, with all that it starts."""

import asyncio
import os
import socket
import subprocess
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from engine import paths
from engine.process import reaper
from engine.process.lifeline import Lifeline
from engine.process.waiting import Reported, in_own_thread, wait_gone
from engine.tools.channel import Channel
from engine.tools.jobs.parcel import PackedCommand, Parcel
from engine.tools.workspace import Workspace


class Exit(Struct, frozen=True):
    status: int | None  # None if it was stopped; negative for a signal
    background: tuple[int, ...] = ()  # these run on until the session ends
    detached: bool = False  # something that Tiller cannot find still holds the output


class RunningCommand:
    def __init__(
        self,
        process: "subprocess.Popen[bytes] | Reported",
        channel: Channel,
        lifeline: Lifeline,
        workspace: Workspace,
        owner: int = 0,
    ) -> None:
        """`owner` is the Tiller process that started it, if that may be another."""
        self._workspace, self.folder = workspace, workspace.cwd
        self._owner = owner or os.getpid()
        self.channel = channel
        self.over = False  # nothing is left of it that Tiller should stop
        self._process = process
        self.pid = process.pid
        self._lifeline = lifeline
        lifeline.tell("started", process.pid, owner)
        self._stopped = False
        self.ended = asyncio.create_task(self._watch())

    async def stop(self) -> None:
        if not self.over:
            self._stopped = True
            exited = self._process.returncode is not None
            await asyncio.to_thread(reaper.stop, {self.pid: exited}, {self.pid: self._owner})
            await self.channel.drain()
            self._forget()

    def members(self) -> list[int]:
        """Its processes. Blocking."""
        return reaper.members(self.pid, self._process.returncode is not None, self._owner)

    async def survivors(self) -> list[int]:
        """What still runs, once the command itself has exited."""
        known = not isinstance(self._process, subprocess.Popen) and self._process.left_nothing
        left = [] if known else await asyncio.to_thread(self.members)
        if not left:
            self._forget()
        elif self._process.pid in self._lifeline.sessions:
            self._lifeline.tell("exited", self.pid, self._owner)
        return left

    async def emptied(self) -> None:
        """Once the command itself has exited, wait for all that it left running."""
        while not self.over and (left := await self.survivors()):
            await in_own_thread(partial(wait_gone, left[0]))
        await self.channel.drain()

    def pack(self, parcel: Parcel, keeper: Lifeline) -> PackedCommand:
        """Give it up. `keeper` is told of it first, so that a reaper always knows of it."""
        process, free = self._process, self.pid not in self._lifeline.sessions
        if isinstance(process, Reported):
            line = process.copy_of_line()
        else:
            line = _relay_status(process) if process.returncode is None else None
        if not free:
            keeper.tell("started", self.pid, self._owner)
            if line is None:
                keeper.tell("exited", self.pid, self._owner)
        closed = self.channel.closed.is_set()
        output = None if closed else parcel.put(os.dup(self.channel.near_end))
        self.over = True
        self.release()
        self.abandon()
        status, report = (process.returncode, None) if line is None else (None, parcel.put(line))
        return PackedCommand(self.pid, self._owner, status, report, output, free)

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
        self.release()

    def release(self) -> None:
        """This session's reaper is to leave it alone."""
        self._lifeline.tell("free", self.pid)

    def abandon(self) -> None:
        self.ended.cancel()
        self.channel.close()

    def _forget(self) -> None:
        self.over = True
        self._lifeline.tell("over", self._process.pid)
        self._lifeline.close_if_idle()

    async def _watch(self) -> Exit:
        await in_own_thread(self._process.wait)
        await self.channel.drain()
        if self._stopped:
            return Exit(None)
        left = await self.survivors()
        detached = not left and not self.channel.closed.is_set()
        return Exit(self._process.returncode, tuple(left), detached)


def _relay_status(process: subprocess.Popen[bytes]) -> int:
    """A line for `Reported`. Only a parent learns a status, so it ends with this process."""
    line, far_end = socket.socketpair()

    def relay() -> None:
        with far_end, suppress(OSError):
            far_end.send(b"%d 0" % process.wait())

    threading.Thread(target=relay, daemon=True).start()
    return line.detach()
