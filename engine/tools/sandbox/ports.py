"""Carries connections between the session's own `localhost` and the machine's.

A server inside gets the same port outside, where the first connection waits for the user's yes.
A command that was given the network runs outside, so its servers get a port inside as well.
"""

import asyncio
import os
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from engine.process.tasks import track
from engine.tools.jobs.parcel import PackedDoor, Parcel
from engine.tools.running import RunningCommand
from engine.tools.sandbox.aftermath import Followed
from engine.tools.sandbox.layout import Grant
from engine.tools.sandbox.listeners import TcpSocket, sockets_held, tcp_sockets
from engine.tools.sandbox.spawners import Spawners

# Takes the port, and what to call with the answer. None is no answer.
AskAboutPort = Callable[[int, Callable[[bool | None], None]], None]
MakeSocket = Callable[[socket.AddressFamily], socket.socket]
_LOOPBACK = "127.0.0.1"


class _Door(NamedTuple):
    listener: socket.socket
    server: TcpSocket


class Ports:
    def __init__(
        self,
        spawners: Spawners,
        live: Mapping[RunningCommand, Followed],
        tell_user: Callable[[str], None],
        ask: AskAboutPort | None,
    ) -> None:
        self._spawners, self._live, self._tell_user, self._ask = spawners, live, tell_user, ask
        # By whether the server is inside, and its port.
        self._doors: dict[tuple[bool, int], _Door] = {}
        self._packed = False
        self._found: dict[bool, tuple[object, list[TcpSocket]]] = {}
        self._answers: dict[int, asyncio.Future[bool | None]] = {}
        self._carrying: set[asyncio.Task[None]] = set()

    def refresh(self, about_to_start: Grant | None = None) -> None:
        """A test's short-lived server is left alone: only what outlasts its call gets a door."""
        if self._packed:
            return
        lasting = {each.grant.network for each in self._live.values() if not each.attended}
        wanted: dict[tuple[bool, int], TcpSocket] = {}
        if lasting and (inside := self._spawners.offline):
            online = True in lasting or bool(about_to_start and about_to_start.network)
            if False in lasting and (self._ask or online or self._commands(network=True)):
                wanted |= {(True, s.port): s for s in self._servers(inside.pid, network=False)}
            if True in lasting:
                wanted |= {(False, s.port): s for s in self._servers(os.getpid(), network=True)}
        for key in self._doors.keys() - wanted.keys():
            self._shut(key)
        for key in wanted.keys() - self._doors.keys():
            with suppress(OSError):
                self._open(key[0], wanted[key])

    def close(self) -> None:
        for key in list(self._doors):
            self._shut(key)
        for task in () if self._packed else self._carrying:
            task.cancel()

    def outside(self, port: int) -> int:
        """Where this machine reaches a server that has that port inside."""
        door = self._doors.get((True, port))
        return int(door.listener.getsockname()[1]) if door else port

    def pack(self, parcel: Parcel) -> tuple[list[PackedDoor], list[tuple[int, bool]]]:
        """The doors stay open, so callers only wait. Connections go on while this process does."""
        self._packed, doors = True, []
        for (is_inside, _), door in list(self._doors.items()):
            listener = parcel.put(os.dup(door.listener.fileno()))
            doors.append(PackedDoor(listener, is_inside, door.server))
            self._shut((is_inside, door.server.port))
        answers = {port: each.result() for port, each in self._answers.items() if each.done()}
        return doors, [(port, answer) for port, answer in answers.items() if answer is not None]

    def unpack(
        self, parcel: Parcel, doors: list[PackedDoor], answers: list[tuple[int, bool]]
    ) -> None:
        for port, answer in answers:
            self._answers[port] = asyncio.get_running_loop().create_future()
            self._answers[port].set_result(answer)
        for door in doors:
            server = TcpSocket(socket.AddressFamily(door.server[0]), *door.server[1:])
            self._attend(socket.socket(fileno=parcel.take(door.listener)), door.is_inside, server)

    def _commands(self, network: bool) -> dict[RunningCommand, Followed]:
        return {c: each for c, each in self._live.items() if each.grant.network == network}

    def _servers(self, pid: int, network: bool) -> list[TcpSocket]:
        listening = [each for each in tcp_sockets(pid) if each.listens]
        lasting = [c for c, each in self._commands(network).items() if not each.attended]
        known = self._found.get(network)
        if not known or known[0] != (listening, lasting):  # which reads all of /proc
            held = sockets_held(p for each in lasting for p in each.members())
            known = (listening, lasting), [each for each in listening if each.inode in held]
            self._found[network] = known
        return known[1]

    def _inside(self, family: socket.AddressFamily) -> socket.socket:
        if not (spawner := self._spawners.offline):
            raise OSError("the sandbox is gone")
        return spawner.socket(family)

    def _open(self, is_inside: bool, server: TcpSocket) -> None:
        door = socket.socket() if is_inside else self._inside(socket.AF_INET)
        door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            door.bind((_LOOPBACK, server.port))
        except OSError:
            if not is_inside:
                door.close()
                raise
            door.bind((_LOOPBACK, 0))
            self._tell_user(
                f"Port {server.port} is not free on this machine. The sandbox's server is at "
                f"http://localhost:{door.getsockname()[1]} instead."
            )
        door.listen()
        self._attend(door, is_inside, server)

    def _attend(self, door: socket.socket, is_inside: bool, server: TcpSocket) -> None:
        door.setblocking(False)
        asyncio.get_running_loop().add_reader(door, self._admit, door, is_inside, server)
        self._doors[is_inside, server.port] = _Door(door, server)

    def _shut(self, key: tuple[bool, int]) -> None:
        door = self._doors.pop(key).listener
        asyncio.get_running_loop().remove_reader(door)
        door.close()

    def _admit(self, door: socket.socket, is_inside: bool, server: TcpSocket) -> None:
        try:
            client, (_, port) = door.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError:  # as with no descriptors left. The next refresh opens it again.
            return self._shut((is_inside, server.port))
        client.setblocking(False)
        track(self._carrying, self._carry(client, port, is_inside, server))

    async def _carry(
        self, client: socket.socket, client_port: int, is_inside: bool, server: TcpSocket
    ) -> None:
        make: MakeSocket = self._inside if is_inside else socket.socket
        with client, suppress(OSError):
            if is_inside and not (
                self._is_confined(client_port) or await self._agreed(server.port)
            ):
                return
            with make(server.family) as onward:
                onward.setblocking(False)
                await asyncio.get_running_loop().sock_connect(onward, (server.host, server.port))
                await asyncio.gather(_pump(client, onward), _pump(onward, client))

    def _is_confined(self, client_port: int) -> bool:
        online = self._commands(network=True)
        held = sockets_held(pid for child in online for pid in child.members())
        return any(s.port == client_port and s.inode in held for s in tcp_sockets(os.getpid()))

    async def _agreed(self, port: int) -> bool:
        if not self._ask:
            return False
        answer = self._answers.get(port)
        if not answer or (answer.done() and answer.result() is None):
            answer = self._answers[port] = asyncio.get_running_loop().create_future()
            self._ask(port, answer.set_result)
        return bool(await asyncio.shield(answer))


async def _pump(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await loop.sock_recv(source, 1 << 16):
            await loop.sock_sendall(sink, data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
