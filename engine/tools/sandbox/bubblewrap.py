"""Turns a layout into a `bwrap` command line.

There is no process namespace, so that one command can stop a server that another began. The
environment of a process outside is out of reach all the same: the kernel shows it only within
one user namespace, and only to a reader with all of that process's capabilities.
"""

import os
from pathlib import Path

from engine.tools.sandbox.layout import Layout

_FILE_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")


def command_line(program: str, layout: Layout) -> list[str]:
    line = [program, "--ro-bind", "/", "/", "--dev", "/dev", "--cap-drop", "ALL"]
    if os.geteuid():
        line.append("--unshare-user")
    else:  # in a container, root often works on another user's files
        line += [word for name in _FILE_CAPABILITIES for word in ("--cap-add", name)]
    if not layout.network:
        line.append("--unshare-net")
    mounts = _mounts(layout)
    for path in sorted(mounts):
        line += [*mounts[path], str(path)]
    for path in filter(Path.is_dir, layout.hidden):
        line += ["--remount-ro", str(path)]
    return [*line, "--"]


def _mounts(layout: Layout) -> dict[Path, tuple[str, ...]]:
    shut = (*layout.hidden, *layout.guarded)
    writes = {str(path): True for path in layout.writable} | {str(path): False for path in shut}

    def open_to_writes(path: Path) -> bool:
        name = str(path)
        while name not in writes and name != "/":
            name = os.path.dirname(name)
        return writes.get(name, False)

    guarded = [path for path in layout.guarded if os.path.exists(path)]
    guarded = [path for path in guarded if path in layout.writable or open_to_writes(path.parent)]
    # A mount point cannot be renamed. A folder above a guarded path could, and be replaced.
    above = {parent for path in (*guarded, *layout.hidden) for parent in path.parents}
    mounts: dict[Path, tuple[str, ...]] = {}
    for path in (*layout.writable, *filter(open_to_writes, above)):
        mounts[path] = ("--bind", str(path))
    for path in (*guarded, *layout.shown):
        mounts[path] = ("--ro-bind", str(path))
    for path in layout.hidden:
        mounts[path] = ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull)
    return mounts
