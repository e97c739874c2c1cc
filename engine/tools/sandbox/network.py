"""A network with nothing in it but a `localhost`, which one session's commands share."""

import os
import subprocess
from pathlib import Path

from engine import paths
from engine.errors import TillerError
from engine.tools.sandbox import bubblewrap


class PrivateNetwork:
    """It lasts while these descriptors are open, or a process is in it. Making one blocks."""

    def __init__(self, descriptors: list[int] | None = None) -> None:
        """With the descriptors of one that exists, it is that one."""
        if descriptors:
            self.descriptors = descriptors
            return
        # In a user namespace of its own, root needs no NET_ADMIN to bring the loopback up.
        ways = [["--unshare-user"]] if os.geteuid() else [["--unshare-user"], []]
        complaint = b""
        for way in ways:
            line = [bubblewrap.program(), *way, "--unshare-net", "--dev-bind", "/", "/"]
            with subprocess.Popen(
                [*line, "/bin/sh", "-c", "echo $$; read -r _"],
                cwd="/",
                env={},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            ) as maker:
                assert maker.stdout and maker.stderr
                if pid := maker.stdout.readline().strip().decode():
                    kinds = ("user", "net") if os.geteuid() else ("net",)
                    self.descriptors = [os.open(f"/proc/{pid}/ns/{k}", os.O_RDONLY) for k in kinds]
                    return
                complaint = maker.stderr.read()
        said = complaint.decode(errors="replace").strip()
        raise TillerError(f"The sandbox could not make a network of its own: {said}")

    @property
    def wrapper(self) -> list[str]:
        """What to put before a program that inherits `descriptors`."""
        script = str(Path(__file__).with_name("join.py"))
        return [*paths.PYTHON, "-S", script, " ".join(map(str, self.descriptors))]

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())
