"""Starting the host on demand."""

import asyncio
import contextlib
import fcntl
import os
import subprocess
import threading
from functools import partial
from pathlib import Path

from engine import paths
from engine.errors import TillerError
from engine.host import sockets
from engine.host.calling import SocketLink, Unreachable
from engine.host.handshake import Open
from engine.process import reaper
from engine.session.launch import Launch

START_TIME = 30  # seconds
_RETRY_TIME = 0.05
_ATTEMPTS = 3


def log_path() -> Path:
    return paths.data_dir() / "host.log"


def claim() -> tuple[int, int] | None:
    """The descriptors of the host's lock and listening socket, unless a host has them."""
    lock = os.open(sockets.private_folder() / "host.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return lock, sockets.listen(sockets.HOST_SOCKET).detach()
    except OSError as error:
        os.close(lock)
        if isinstance(error, BlockingIOError):
            return None
        raise


def host_command(lock: int, listener: int) -> list[str]:
    return [*paths.PYTHON, "-m", "engine.host", str(lock), str(listener)]


def _spawn() -> None:
    """The socket listens before the host runs, so callers queue instead of polling."""
    if not (claimed := claim()):
        return
    # If a tool's command starts the host, the end of that command must not end all its sessions.
    environ = {name: value for name, value in os.environ.items() if name != reaper.MARK}
    if environ.get("TILLER_HOME"):
        environ["TILLER_HOME"] = str(paths.data_dir())  # It may be relative.
    try:
        with open(log_path(), "wb", opener=partial(os.open, mode=0o600)) as log:
            host = subprocess.Popen(
                host_command(*claimed),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=environ,
                pass_fds=claimed,
                start_new_session=True,
            )
    finally:
        for fd in claimed:
            os.close(fd)
    threading.Thread(target=host.wait, daemon=True).start()


async def reach_host() -> SocketLink:
    """The host stays for as long as this connection is open."""
    try:
        async with asyncio.timeout(START_TIME):
            while True:
                await asyncio.to_thread(_spawn)
                with contextlib.suppress(Unreachable):
                    return await SocketLink.open(sockets.HOST_SOCKET)
                await asyncio.sleep(_RETRY_TIME)  # One is on its way out.
    except OSError as error:
        cause = error.strerror or "it does not listen"
        raise TillerError(f"Cannot start the host in {sockets.folder()}: {cause}.") from None


async def open_in_host(launch: Launch) -> str:
    """Returns the session's id."""
    for _ in range(_ATTEMPTS):  # A host with nothing to keep may exit just as it is called.
        with contextlib.closing(await reach_host()) as host, contextlib.suppress(Unreachable):
            try:
                async with asyncio.timeout(START_TIME):
                    return (await host.ask(Open(launch))).sessions[0].session
            except TimeoutError:
                raise TillerError("The host does not reply. Is it suspended?") from None
    raise TillerError(f"The host stops as soon as it starts. {log_path()} may say why.")
