"""Turns a layout into a `bwrap` command line.

There is no process namespace, so that one command can stop a server that another began. The
environment of a process outside is out of reach all the same: the kernel shows it only within
one user namespace, and only to a reader with all of that process's capabilities.
"""

import os
import shutil
from functools import cache
from pathlib import Path

from engine.tools.sandbox.layout import Layout

_FILE_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"


@cache
def program() -> str:
    # Not from the PATH, which often leads into the project, where a command could plant one.
    return shutil.which("bwrap", path=_SYSTEM_PATH) or "/usr/bin/bwrap"


def command_line(layout: Layout) -> list[str]:
    """It keeps the network that it is started in."""
    line = [program(), "--ro-bind", "/", "/", "--dev", "/dev", "--cap-drop", "ALL"]
    if os.geteuid():
        line.append("--unshare-user")
    else:  # in a container, root often works on another user's files
        line += [word for name in _FILE_CAPABILITIES for word in ("--cap-add", name)]
    if layout.strict:
        line.append("--unshare-ipc")
    mounts = _mounts(layout)
    for path in sorted(mounts):
        line += [*mounts[path], str(path)]
    for path in filter(Path.is_dir, layout.hidden):
        line += ["--remount-ro", str(path)]
    return [*line, "--"]


def mount_points(layout: Layout) -> list[Path]:
    return list(_mounts(layout))


def _mounts(layout: Layout) -> dict[Path, tuple[str, ...]]:
    shut = (*layout.hidden, *layout.guarded)
    writes = {str(path): True for path in layout.writable} | {str(path): False for path in shut}

    def open_to_writes(path: Path) -> bool:
        name = str(path)
        while name not in writes and name != "/":
            name = os.path.dirname(name)
        return writes.get(name, False)

    guarded = [p for p in layout.guarded if p in layout.writable or open_to_writes(p.parent)]
    # A mount point cannot be renamed. A folder above a guarded path could, and be replaced.
    above = {parent for path in (*guarded, *layout.hidden) for parent in path.parents}
    mounts: dict[Path, tuple[str, ...]] = {}
    for path in (*layout.writable, *filter(open_to_writes, above)):
        mounts[path] = ("--bind", str(path))
    for path in (*guarded, *layout.shown):
        mounts[path] = ("--ro-bind", str(path))
    for path, copy in layout.replaced:
        mounts[path] = ("--ro-bind", str(copy))
    for path in layout.hidden:
        mounts[path] = ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull)
    return mounts
