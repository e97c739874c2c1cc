"""Gets a parcel of jobs to the host. Its descriptors cannot travel in a line of JSON."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Iterator

from msgspec.structs import replace

from engine.errors import TillerError
from engine.host import sockets
from engine.tools.jobs.parcel import Parcel

_SECONDS = 10


@contextlib.contextmanager
def on_offer(parcel: Parcel | None) -> Iterator[Parcel | None]:
    """Gives what to send in its place. Jobs that have not been fetched by the end are stopped."""
    if not parcel:
        yield None
        return

    def serve() -> None:
        with contextlib.suppress(OSError), listener.accept()[0] as line:
            line.settimeout(_SECONDS)
            for descriptor in parcel.descriptors:
                socket.send_fds(line, [b"d"], [descriptor])
            line.recv(1)  # macOS can lose descriptors whose sender hangs up first

    def serve_aside() -> None:
        loop.remove_reader(listener)
        loop.run_in_executor(None, serve)

    name, loop = f"{os.urandom(6).hex()}.jobs", asyncio.get_running_loop()
    with contextlib.ExitStack() as stack:
        stack.callback(parcel.drop)
        listener = stack.enter_context(sockets.listen(name))
        stack.callback(sockets.remove, name)
        loop.add_reader(listener, serve_aside)
        stack.callback(loop.remove_reader, listener)
        yield replace(parcel, waits_at=name)


def fetch(parcel: Parcel) -> None:
    """Puts this process's descriptors in place of the sender's. Blocking."""
    count, parcel.descriptors = len(parcel.descriptors), []
    try:
        with socket.socket(socket.AF_UNIX) as line, sockets.address(parcel.waits_at or "") as at:
            line.settimeout(_SECONDS)
            line.connect(at)
            for _ in range(count):
                (descriptor,) = socket.recv_fds(line, 1, 1)[1]
                os.set_inheritable(descriptor, False)
                parcel.put(descriptor)
    except (OSError, ValueError):
        parcel.drop()
        raise TillerError("Its jobs did not arrive, and have been stopped.") from None
    parcel.waits_at = None
