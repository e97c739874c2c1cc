"""The one place where tools start processes."""

import asyncio
import os
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct

from engine import paths
from engine.tools import reaper
from engine.tools.workspace import Workspace

_UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}
# These would make a line mean something other than what was reviewed.
_DROPPED = ("CDPATH", "BASH_ENV", "BASHOPTS", "SHELLOPTS", "GLOBIGNORE", "BASH_FUNC_")
# The child names itself to the reaper, whose pipe is its stdin, before it runs anything.
_ANNOUNCE = ("/bin/sh", "-c", 'echo "started $$" >&0; exec "$@" </dev/null', "sh")
_DRAIN_SECONDS = 0.2


class Exit(Struct, frozen=True):
    status: int | None  # None after a timeout; negative for a signal
    background: tuple[int, ...] = ()  # these run on until the session ends
    detached: bool = False  # something left the command's session and still holds its output


class _Pipe:
    """A command's output. It is read to its end, so that no background child blocks on it."""

    def __init__(self, sink: Callable[[bytes], None]) -> None:
        self.sink = sink
        self.closed = asyncio.Event()
        self._read_end, self.write_end = os.pipe()
        asyncio.get_running_loop().add_reader(self._read_end, self._read)

    def _read(self) -> None:
        if data := os.read(self._read_end, 1 << 16):
            self.sink(data)
        else:
            self.close()

    async def drain(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.closed.wait(), _DRAIN_SECONDS)

    def close(self) -> None:
        if not self.closed.is_set():
            asyncio.get_running_loop().remove_reader(self._read_end)
            os.close(self._read_end)
            self.closed.set()


class Processes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._reaper: subprocess.Popen[bytes] | None = None
        self._pipes: list[_Pipe] = []

    async def run(self, argv: Sequence[str], sink: Callable[[bytes], None], timeout: float) -> Exit:
        """Run without stdin or a terminal. `sink` gets stdout and stderr as they come."""
        pipe = _Pipe(sink)
        self._pipes = [pipe, *(other for other in self._pipes if not other.closed.is_set())]
        try:
            process = self._spawn(argv, pipe.write_end)
        finally:
            os.close(pipe.write_end)
        try:
            status = await self._wait(process, timeout)
            await pipe.drain()
            left = await asyncio.to_thread(reaper.members, process.pid, True)
        except asyncio.CancelledError:
            await asyncio.shield(self._stop(process))
            await pipe.drain()
            raise
        finally:
            pipe.sink = lambda _: None
        self._tell_reaper("exited" if left else "over", process.pid)
        return Exit(status, tuple(left), detached=not left and not pipe.closed.is_set())

    async def aclose(self) -> None:
        """Stop whatever still runs."""
        if watcher := self._reaper:
            self._reaper = None
            await asyncio.to_thread(watcher.communicate)
        for pipe in self._pipes:
            pipe.close()

    def _spawn(self, argv: Sequence[str], output: int) -> subprocess.Popen[bytes]:
        if self._reaper is None or self._reaper.poll() is not None:
            self._reaper = subprocess.Popen(
                [*paths.PYTHON, "-S", reaper.__file__],
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        inherited = self._workspace.environ.items()
        environ = {name: value for name, value in inherited if not name.startswith(_DROPPED)}
        return subprocess.Popen(
            [*_ANNOUNCE, *argv],
            cwd=self._workspace.cwd,
            env=environ | _UNATTENDED | {"PWD": str(self._workspace.cwd)},
            stdin=self._reaper.stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    async def _wait(self, process: subprocess.Popen[bytes], timeout: float) -> int | None:
        # A thread of its own: long commands must not use up the pool that the log writes through.
        waiter = ThreadPoolExecutor(1)
        exited = asyncio.wrap_future(waiter.submit(process.wait))
        waiter.shutdown(wait=False)
        try:
            return await asyncio.wait_for(exited, timeout)
        except TimeoutError:
            await self._stop(process)
            return None

    async def _stop(self, process: subprocess.Popen[bytes]) -> None:
        await asyncio.to_thread(reaper.stop, {process.pid: process.returncode is not None})
        self._tell_reaper("over", process.pid)

    def _tell_reaper(self, event: str, session: int) -> None:
        if self._reaper and self._reaper.stdin:
            with suppress(BrokenPipeError):
                os.write(self._reaper.stdin.fileno(), f"{event} {session}\n".encode())
