"""Tiller's end of a sandbox that is kept standing. `inside.py` is the other."""

import marshal
import os
import select
import signal
import socket
import struct
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine import paths
from engine.errors import TillerError
from engine.process import reaper
from engine.process.waiting import Reported
from engine.tools.sandbox import bubblewrap, sockets
from engine.tools.sandbox.layout import Layout
from engine.tools.sandbox.network import PrivateNetwork

_START_SECONDS = 20
_ANSWER_SECONDS = 5


class Spawner:
    """Starting one blocks. Closing it leaves its commands running."""

    def __init__(self, layout: Layout, network: PrivateNetwork | None) -> None:
        self._mounts = _mount_table()
        # A mount is lost when its file is replaced. Held open, no new file can get its number.
        self._pins = {path: os.open(path, os.O_PATH) for path in bubblewrap.mount_points(layout)}
        self._files = {str(path): os.fstat(pin) for path, pin in self._pins.items()}
        self._control, far_end = socket.socketpair()
        try:
            with far_end:
                self.pid = self._start(layout, network, far_end)
        except BaseException:
            self.close()
            raise

    def _start(self, layout: Layout, network: PrivateNetwork | None, far_end: socket.socket) -> int:
        shut = " ".join(sockets.shut_by_kernel(layout.network) if layout.strict else ())
        script = [str(Path(__file__).with_name("inside.py")), shut, *map(str, layout.answering)]
        inside = [*bubblewrap.command_line(layout), *paths.PYTHON, "-S", *script]
        self._process = process = subprocess.Popen(
            [*(network.wrapper if network else ()), *inside],
            cwd="/",
            # Commands get theirs one by one. The locale is for reading names.
            env={**paths.PYTHON_ENVIRON, "LC_ALL": "C.UTF-8"},
            stdin=far_end.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=network.descriptors if network else (),
            start_new_session=True,
        )
        far_end.close()
        assert process.stderr
        with process.stderr:
            self._control.settimeout(_START_SECONDS)
            with suppress(OSError):
                if ready := self._control.recv(4):
                    self._control.settimeout(_ANSWER_SECONDS)
                    threading.Thread(target=process.wait, daemon=True).start()
                    return int(struct.unpack("i", ready)[0])
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            said = process.stderr.read().decode(errors="replace").strip()
        raise TillerError(f"The sandbox could not be set up: {said or 'it did not answer'}")

    @property
    def alive(self) -> bool:
        if self._control.fileno() < 0:
            return False
        hangup = select.poll()
        hangup.register(self._control, 0)
        return not hangup.poll(0)

    def is_current(self) -> bool:
        """Whether a sandbox made now from the same layout would be the same. Blocking."""
        try:
            same = all(os.path.samestat(os.stat(path), was) for path, was in self._files.items())
        except OSError:
            return False
        return same and self.alive and self._mounts == _mount_table()

    def spawn(
        self, argv: Sequence[str], environ: Mapping[str, str], cwd: Path, output: int, lifeline: int
    ) -> Reported:
        words = [os.fsencode(word) for word in argv]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environ.items()}
        variables.pop(mark := reaper.MARK.encode(), None)
        request = marshal.dumps((words, variables, bytes(cwd), mark, f"{os.getpid()}."))
        line, far_end = socket.socketpair()
        try:
            with far_end:
                socket.send_fds(self._control, [b"c"], [far_end.fileno(), output, lifeline])
            line.settimeout(_ANSWER_SECONDS)
            (pid,) = struct.unpack("i", line.recv(4))
            line.sendall(request)
            line.shutdown(socket.SHUT_WR)
        except (OSError, struct.error):
            line.close()
            self.close()
            raise TillerError(
                "The sandbox stopped answering, and nothing ran. Try again."
            ) from None
        return Reported(pid, line)

    def socket(self, family: socket.AddressFamily) -> socket.socket:
        """A TCP socket of the network inside. Raises OSError."""
        self._control.sendall(b"4" if family == socket.AF_INET else b"6")
        if not (made := socket.recv_fds(self._control, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]):
            raise OSError("the sandbox has no such socket")
        return socket.socket(fileno=made[0])

    def close(self) -> None:
        self._control.close()
        while self._pins:
            os.close(self._pins.popitem()[1])


def _mount_table() -> bytes:
    """A disk that is mounted later would appear inside, and be writable."""
    with open("/proc/self/mountinfo", "rb") as table:
        return table.read()
