"""A script: `landlock.py LAYOUT PROGRAM...` confines itself, then becomes the program.

Landlock grants whole trees and takes nothing back. So a folder that holds a hidden path is
granted entry by entry, and nothing new can be made directly in it.
"""

import ctypes
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress

from landlockpy import AccessFS, AccessNet, Ruleset

_ON_FILES = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_ON_FOLDERS = (
    _ON_FILES
    | AccessFS.REMOVE_DIR
    | AccessFS.REMOVE_FILE
    | AccessFS.MAKE_DIR
    | AccessFS.MAKE_REG
    | AccessFS.MAKE_SOCK
    | AccessFS.MAKE_FIFO
    | AccessFS.MAKE_SYM
    | AccessFS.REFER
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")
_CAPABILITY_VERSION = 0x20080522
_FILE_CAPABILITIES = 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER


def _around(path: str, hidden: list[str]) -> Iterator[str]:
    if path in hidden:
        return
    if not any(each.startswith(os.path.join(path, "")) for each in hidden):
        yield path
        return
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield from _around(entry.path, hidden)


def _restrict(writable: list[str], hidden: list[str], shown: list[str], network: bool) -> None:
    handled = _ON_FOLDERS | AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
    with Ruleset(handled_fs=handled, handled_net=AccessNet.NONE if network else None) as rules:
        for path in (*_around("/", hidden), *shown):
            with suppress(OSError):  # it has just been deleted
                rules.allow_path(path, AccessFS.READ_FILE)
        for path in (each for root in (*writable, *_DEVICES) for each in _around(root, hidden)):
            with suppress(OSError):
                rules.allow_path(path, _ON_FOLDERS if os.path.isdir(path) else _ON_FILES)
        rules.restrict()


def _drop_capabilities() -> None:
    """With all of root's, a process reads the environment of any other."""
    libc = ctypes.CDLL(None, use_errno=True)
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, sets)
    kept = sets[0] & _FILE_CAPABILITIES
    if libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)):
        raise OSError(ctypes.get_errno(), "capset failed")


if __name__ == "__main__":
    _restrict(**json.loads(sys.argv[1]))
    _drop_capabilities()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
