"""Where an app works on a task: it can change only its own folders, and reach only the recorder.

Run as a script inside, this file joins a port there to the recorder's socket, then runs the app.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

PORT = 8400
_SEEN_AS = "/tmp/project"  # Prompts name the folder, and a random name would vary the replies.


class Cell:
    def __init__(self, root: Path) -> None:
        self._root = root = root.resolve()
        self.project, self.home, self.socket = root / "project", root / "home", root / "model"
        self.project.mkdir()
        self.home.mkdir()

    def run(
        self, argv: Sequence[str], seconds: float, variables: Mapping[str, str] = {}
    ) -> tuple[int | None, str]:
        """The exit status, None if it took too long, and the output."""
        here = Path(__file__).resolve()
        walls = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        walls += ["--tmpfs", "/tmp", "--tmpfs", "/run"]
        for needed in (here.parents[2], sys.prefix):  # They may be in /tmp.
            walls += ["--ro-bind", needed, needed]
        walls += ["--tmpfs", here.with_name("task_data")]  # It holds the answers.
        walls += ["--bind", self.home, self.home, "--bind", self.project, _SEEN_AS]
        walls += ["--bind-try", self.socket, self.socket, "--chdir", _SEEN_AS]
        walls += ["--unshare-net", "--unshare-pid", "--die-with-parent", "--new-session"]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environ = {"PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8", **variables}
        environ["TILLER_LSP"] = "off"  # or scores would depend on what is installed
        # A fix within the second of a run, at the same size, would be hidden by cached bytecode.
        environ["PYTHONDONTWRITEBYTECODE"] = "1"
        with (self._root / "output").open("w+", errors="replace") as output:
            try:
                status: int | None = subprocess.run(
                    [*walls, sys.executable, "-I", "-S", here, self.socket, *argv],
                    env=environ,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=seconds,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                status = None
            output.seek(0)
            return status, output.read()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def _relay(listener: socket.socket, recorder: str) -> None:
    while True:
        near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
        far.connect(recorder)
        for ends in ((near, far), (far, near)):
            threading.Thread(target=_copy, args=ends, daemon=True).start()


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", PORT))
    threading.Thread(target=_relay, args=(listener, sys.argv[1]), daemon=True).start()
    sys.exit(subprocess.call(sys.argv[2:]))
