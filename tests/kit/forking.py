"""Starts Tiller's processes as forks of one that has done its imports, which are most of a start.

Inside `forked_starts`, this goes for `tiller`, and for `paths.PYTHON` with `-c` or `-m`.
Each is a real child of the test's process, with its own files, folder and environment. Only its
command line in /proc, and that it has imported everything, tell it from one that starts from
nothing. A test about imports, or about what happens during them, takes the `cold_start` fixture.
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

TILLER = str(Path(sys.executable).with_name("tiller"))
_SERVER = str(Path(__file__).with_name("fork_server.py"))
# Python and Textual read these as they load, so a fork would not heed them.
_READ_AT_START = re.compile("PYTHON(?!_KEYRING)|LANG|LC_|TZ|TEXTUAL|ESCDELAY|TERM_PROGRAM")
_PYTHON_COMMANDS = ((*PYTHON, "-c"), (*PYTHON, "-m"))
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)
_execute_child = subprocess.Popen._execute_child
_SIGNATURE = inspect.signature(_execute_child)


def adopt_orphans(wanted=True):
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, wanted, 0, 0, 0)


class Forks:
    def __init__(self):
        self.enabled = False
        self.environ, self.shared_folder = {}, None
        self._lock = threading.Lock()
        self._server = self._line = None

    def can_start(self, argv, environ):
        ours = argv[0] == TILLER or tuple(argv[: len(PYTHON) + 1]) in _PYTHON_COMMANDS
        fixed = (name for name in environ if _READ_AT_START.match(name))
        return (
            self.enabled and ours and all(environ[name] == self.environ.get(name) for name in fixed)
        )

    def start(self, argv, environ, cwd, files, *, new_session=False, supervised=False):
        """Returns the pid. If `supervised`, it is that of a parent such as `kit.terminal` has.

        `files` maps each descriptor of the new process to one of this process.
        """
        umask = re.search(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        order = {
            "argv": list(map(os.fsdecode, argv if argv[0] == TILLER else argv[len(PYTHON) :])),
            "environ": {name: os.fsdecode(value) for name, value in environ.items()},
            "cwd": os.path.abspath(cwd or "."),
            "umask": int(umask, 8),
            "descriptors": list(files),
            "new_session": new_session,
            "supervised": supervised,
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
            command = [sys.executable, "-P", _SERVER, str(theirs.fileno())]
            command += [self.shared_folder] if self.shared_folder else []
            self._server = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, env=self.environ, pass_fds=[theirs.fileno()]
            )
        assert self._line.recv(32) == b"ready"
        return self._line

    def close(self):
        if self._server:
            self._line.close()
            self._server.wait()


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
    """With a folder for what they share, the forks take their `shortcuts`."""
    forks.enabled = sys.platform == "linux"  # Nothing else can adopt a process.
    forks.environ, forks.shared_folder = dict(os.environ), shared_folder
    with (
        contextlib.closing(forks),
        patch.object(subprocess.Popen, "_execute_child", _fork_or_execute),
    ):
        yield
