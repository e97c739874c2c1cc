"""Unix sockets whose servers act outside the sandbox, as Docker's, tmux's and D-Bus's do.

A read-only mount does not stop a connection. Landlock does, from version 9 of its interface.
Before that, each socket that is there when a command starts is covered up.
"""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

# These only say who a user is. Without them, one from a company's directory has no name.
HARMLESS_FOLDERS = (Path("/run/systemd/userdb"), Path("/var/lib/sss/pipes"))
_NAMING = ("SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST", "TMUX", "DBUS_SESSION_BUS_ADDRESS")


@cache
def _landlock_version() -> int:
    from landlockpy import abi_version

    try:
        return int(abi_version())
    except OSError:
        return 0


def shut_by_kernel(network: bool) -> list[str]:
    """Which kinds of socket Landlock is to shut. A private network has its own abstract ones."""
    version = _landlock_version()
    return ["named"] * (version >= 9) + ["abstract"] * (version >= 6 and network)


def to_cover(environ: Mapping[str, str]) -> frozenset[Path]:
    if "named" in shut_by_kernel(network=False):
        return frozenset()
    found = {Path(os.path.realpath(name)) for name in set(_candidates(environ)) if _is_socket(name)}
    return frozenset(path for path in found if path.parent not in HARMLESS_FOLDERS)


def _candidates(environ: Mapping[str, str]) -> Iterator[str]:
    yield from re.findall(r"(?m) \d+ (/.*)$", _text("/proc/net/unix"))
    # The list above lacks those of another network, which a container is given by a mount.
    yield from re.findall(r"(?m)^\S+ \S+ \S+ \S+ (\S+)", _text("/proc/self/mountinfo"))
    for name in _NAMING:
        yield from re.findall(r"/[^/,;][^,;]*", environ.get(name, ""))
    for folder in ("/run", "/tmp/.X11-unix", environ.get("XDG_RUNTIME_DIR", "")):
        with suppress(OSError):
            yield from (os.path.join(folder, name) for name in os.listdir(folder))


def _text(name: str) -> str:
    with open(name, "rb") as file:
        return os.fsdecode(file.read())


def _is_socket(name: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(name).st_mode)
    except OSError:
        return False
