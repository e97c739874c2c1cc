"""Move the benchmark, and so every app it starts, into a network namespace with only loopback."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_INSIDE = "BENCH_ISOLATED"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


def isolate() -> None:
    """Restart this script under `unshare`. Exits rather than run an app with a network."""
    if os.environ.get(_INSIDE):
        with socket.socket() as sock:
            fcntl.ioctl(sock, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        return
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return  # already cut off, as in a container without a network
    unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], check=False).returncode:
        sys.exit(
            "Cannot create a network namespace. Run the benchmark in a container with no network."
        )
    os.execvpe("unshare", [*unshare, *sys.orig_argv], {**os.environ, _INSIDE: "1"})
