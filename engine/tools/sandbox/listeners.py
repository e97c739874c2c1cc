"""Reads from /proc who listens on which TCP port."""

import os
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

_LISTENING = "0A"


class TcpSocket(NamedTuple):
    family: socket.AddressFamily
    host: str  # at which a client on this machine reaches it
    port: int
    listens: bool
    inode: str


def tcp_sockets(pid: int) -> Iterator[TcpSocket]:
    """Of the network that this process is in."""
    for family, table in ((socket.AF_INET6, "tcp6"), (socket.AF_INET, "tcp")):
        with suppress(OSError), open(f"/proc/{pid}/net/{table}") as file:
            for fields in map(str.split, file.readlines()[1:]):
                words, _, port = fields[1].partition(":")
                parts = (int(words[at : at + 8], 16) for at in range(0, len(words), 8))
                address = ip_address(b"".join(part.to_bytes(4, sys.byteorder) for part in parts))
                loopback = "127.0.0.1" if family == socket.AF_INET else "::1"
                host = loopback if address.is_unspecified else str(address)
                yield TcpSocket(family, host, int(port, 16), fields[3] == _LISTENING, fields[9])


def ports_of(pids: list[int]) -> list[int]:
    """Those that these processes listen on, in whichever network they are."""
    if sys.platform == "linux":
        held = sockets_held(pids)
        tables = next(filter(None, ([*tcp_sockets(pid)] for pid in pids)), []) if held else []
        ports = {each.port for each in tables if each.listens and each.inode in held}
    else:
        import psutil

        ports = set()
        for pid in pids:
            with suppress(psutil.Error):
                found = psutil.Process(pid).net_connections("tcp")
                ports |= {each.laddr.port for each in found if each.status == psutil.CONN_LISTEN}
    return sorted(ports)


def sockets_held(pids: Iterable[int]) -> set[str]:
    """Their inodes."""
    held = set()
    for pid in pids:
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if (target := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                        held.add(target[8:-1])
    return held
