"""Starts Tiller's processes as forks of one that has done its imports, which are most of a start.

Inside `forked_starts`, this goes for `tiller`, for `paths.PYTHON` with `-c` or `-m`, and for
pytest's workers. Each is a real child of the process that starts it, with its own files, folder,
environment and command line. But it has imported everything, and /proc shows the server's
environment. A test about imports, or about what happens during them, takes `cold_start`.
"""

import contextlib
import ctypes
import inspect
import os
import pickle
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import patch

from engine.paths import PYTHON
from engine.process.lifeline import ANNOUNCED, GATED

TILLER = str(Path(sys.executable).with_name("tiller"))
_SERVER = str(Path(__file__).with_name("fork_server.py"))
# Python and Textual read these as they load, so a fork would not heed them.
_READ_AT_START = re.compile(
    "PYTHON(?!_KEYRING)|LANG|LC_|TZ|TEXTUAL(?!_SNAPSHOT)|ESCDELAY|TERM_PROGRAM"
)
_GATES = {GATED: "waits", ANNOUNCED: "announces"}
_ROOM = "." * 500  # in the server's command line, for those of its forks
_OWN_SERVER = "KIT_FORK_SERVER"  # in a worker: the descriptor of its line
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)
_execute_child = subprocess.Popen._execute_child
_SIGNATURE = inspect.signature(_execute_child)


def adopt_orphans(wanted=True):
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, wanted, 0, 0, 0)


def _order_for(argv):
    """What the server is to run, if this command is one of Tiller's or a worker's."""
    match list(map(os.fsdecode, argv)):
        case words if gate := _GATES.get((*words[: len(GATED)],)):
            order = _order_for(words[len(GATED) :])
            return order and order | {"gate": gate}
        case words if words[0] == TILLER:
            return {"argv": words}
        case [sys.executable, "-u", "-c", code]:
            return {"argv": ["-c", code], "own_server": _OWN_SERVER}
        case words if (*words[: len(PYTHON)],) == PYTHON:
            rest = words[len(PYTHON) :]
            return {"argv": rest} if rest[0] in ("-c", "-m") else None


class Forks:
    def __init__(self):
        self.enabled = False
        self.environ, self.shared_folder = {}, None
        self._lock = threading.Lock()
        self._server = self._line = None
        if inherited := os.environ.pop(_OWN_SERVER, None):
            self._line = socket.socket(fileno=int(inherited))

    def can_start(self, argv, environ):
        if not (self.enabled and (order := _order_for(argv))):
            return False
        unheeded = () if order["argv"][0] == TILLER else "PYTHON"  # The others run with `-E`.
        fixed = (n for n in environ if _READ_AT_START.match(n) and not n.startswith(unheeded))
        return all(environ[name] == self.environ.get(name) for name in fixed)

    def start(self, argv, environ, cwd, files, *, new_session=False, supervised=False):
        """Returns the pid. If `supervised`, it is that of a parent such as `kit.terminal` has.

        `files` maps each descriptor of the new process to one of this process.
        """
        umask = re.search(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        order = _order_for(argv) | {
            "environ": {name: os.fsdecode(value) for name, value in environ.items()},
            "cwd": os.path.abspath(cwd or "."),
            "umask": int(umask, 8),
            "descriptors": list(files),
            "new_session": new_session,
            "supervised": supervised,
            "shared_folder": self.shared_folder,
        }
        with self._lock:
            line = self._line or self._start_server()
            adopt_orphans()  # The server forks twice, and the process in between exits.
            try:
                socket.send_fds(line, [pickle.dumps(order)], list(files.values()))
                return int(line.recv(32))
            finally:
                adopt_orphans(False)

    def _start_server(self):
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", _SERVER, str(theirs.fileno()), _ROOM]
            self._server = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, env=self.environ, pass_fds=[theirs.fileno()]
            )
        assert self._line.recv(32) == b"ready"
        return self._line

    def close(self):
        if self._line:
            self._line.close()
        if self._server:
            self._server.wait()
        self._server = self._line = None


forks = Forks()


def _fork_or_execute(popen, *args):
    given = _SIGNATURE.bind(popen, *args).arguments
    argv, environ = given["args"], os.environ if given["env"] is None else given["env"]
    special = any(given[name] for name in ("shell", "executable", "preexec_fn", "uid"))
    if special or not isinstance(argv, list | tuple) or not forks.can_start(argv, environ):
        return _execute_child(popen, *args)
    ends = [given[name] for name in ("p2cread", "c2pwrite", "errwrite")]
    files = {number: number if end == -1 else end for number, end in enumerate(ends)}
    files |= {number: number for number in given["pass_fds"]}
    leads = given["start_new_session"] or given["process_group"] == 0
    popen.pid = forks.start(argv, environ, given["cwd"], files, new_session=leads)
    popen._child_created = True
    pipes = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
    popen._close_pipe_fds(*(given[name] for name in pipes))


@contextlib.contextmanager
def forked_starts(shared_folder=None):
    """With a folder, the forks share one cache of prices in it."""
    forks.enabled = sys.platform == "linux"  # Nothing else can adopt a process.
    forks.environ, forks.shared_folder = dict(os.environ), shared_folder
    with (
        contextlib.closing(forks),
        patch.object(subprocess.Popen, "_execute_child", _fork_or_execute),
    ):
        yield
