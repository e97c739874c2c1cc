"""The host as a process. Its lock and socket stay open through a reload, so callers only wait."""

import asyncio
import contextlib
import os
import resource
import socket
import sys

from engine.host import handshake
from engine.host.keeper import Host
from engine.host.reloading import Manifest
from engine.host.starting import host_command

OPEN_FILES = 8192  # A session holds about four, and macOS starts a process with 256.


def run_host(lock: int, listener: int, manifest: Manifest) -> None:
    for fd in (lock, listener):
        os.set_inheritable(fd, False)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))

    async def keep() -> Manifest | None:
        with socket.socket(fileno=os.dup(listener)) as listening:
            return await Host(manifest, listening).run()

    if following := asyncio.run(keep()):
        _start_again(lock, listener, following)


def _start_again(lock: int, listener: int, manifest: Manifest) -> None:
    data = handshake.encode(manifest)
    reading, writing = os.pipe()
    # A pipe holds too little to be filled before the exec, so a child does the writing.
    if not (writer := os.fork()):
        try:
            for fd in (reading, lock, listener):
                os.close(fd)
            with open(writing, "wb") as pipe:
                pipe.write(data)
        finally:
            os._exit(0)
    os.dup2(reading, 0)
    parcels = (kept.launch.jobs for kept in manifest.sessions if kept.launch.jobs)
    for fd in (lock, listener, *(fd for parcel in parcels for fd in parcel.held())):
        os.set_inheritable(fd, True)
    command = [*host_command(lock, listener), str(writer)]
    os.execv(command[0], command)


def main(lock: int, listener: int, writer: int | None = None) -> None:
    manifest = Manifest()
    if writer:
        manifest = handshake.decode(sys.stdin.buffer.read(), Manifest)
        os.waitpid(writer, 0)
    run_host(lock, listener, manifest)
