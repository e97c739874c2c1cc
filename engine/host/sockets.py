"""Unix sockets that only this user can open."""

import asyncio
import contextlib
import os
import re
import socket
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from engine import paths

HOST_SOCKET = "host.sock"
_LONGEST_ADDRESS = 100  # bytes; macOS allows 103 and Linux 107
_BACKLOG = 1024


def folder() -> Path:
    """Inside the data folder, which the sandbox hides: a command must not answer its own asks."""
    return paths.data_dir() / "run"


def private_folder() -> Path:
    path = paths.make_private(folder())
    path.chmod(0o700)
    return path


@contextlib.contextmanager
def address(name: str) -> Iterator[str]:
    """A way to the socket that is short enough, however long its path is."""
    if len(os.fsencode(path := folder() / name)) <= _LONGEST_ADDRESS:
        yield str(path)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            os.symlink(path.parent, f"{short}/run")
            yield f"{short}/run/{name}"


def names() -> list[str]:
    return [path.name for path in folder().glob("*.sock")]


def chat_name() -> str:
    return f"chat-{os.getpid()}-{os.urandom(3).hex()}.sock"


def remove(name: str) -> None:
    with contextlib.suppress(OSError):
        (folder() / name).unlink()


def sweep(name: str) -> None:
    """Remove a chat's socket that refuses calls, unless that chat is alive.

    macOS also refuses once the backlog is full, as that of a suspended chat may be. The host's
    socket is left to the next holder of the host's lock.
    """
    if chat := re.match(r"chat-(\d{1,9})-", name):
        with contextlib.suppress(OSError):
            try:
                os.kill(int(chat[1]), 0)
            except ProcessLookupError:
                (folder() / name).unlink()


def listen(name: str) -> socket.socket:
    """It gets its name once it listens, so nobody finds one that is not ready."""
    scratch = private_folder() / f"{os.urandom(6).hex()}.new"
    with contextlib.ExitStack() as on_failure:
        listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        with address(scratch.name) as short:
            listener.bind(short)
        scratch.chmod(0o600)
        listener.listen(_BACKLOG)
        scratch.replace(scratch.with_name(name))
        on_failure.pop_all()
    return listener


async def connect(name: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    with address(name) as short:
        reader, writer = await asyncio.open_unix_connection(short)
    if not is_own_user(writer):
        writer.close()
        raise PermissionError(f"{folder() / name} belongs to another user")
    return reader, writer


def is_own_user(writer: asyncio.StreamWriter) -> bool:
    peer = writer.get_extra_info("socket")
    if sys.platform == "linux":  # struct ucred: pid, uid, gid
        found = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:  # struct xucred: version, uid, groups; 0 is SOL_LOCAL
        found = peer.getsockopt(0, socket.LOCAL_PEERCRED, 76)
    uid: int = struct.unpack_from("II", found)[1]
    return uid == os.geteuid()
