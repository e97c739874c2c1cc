"""Stops every process that a command started, even once Tiller is dead.

Each command leads a POSIX session. That holds more than its process group does: `timeout` and
job control start groups of their own. Run as a script, this reads `started ID`, `exited ID` (the
leader is gone, others are not) and `over ID` from a pipe, which closes however Tiller ends.
"""

import os
import signal
import sys
import time
from contextlib import suppress

GRACE_SECONDS = 1.0


def _process_ids() -> list[int]:
    if sys.platform == "linux":
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    with os.popen("/bin/ps -axo pid=") as listing:
        return [int(word) for word in listing.read().split()]


def _is_zombie(pid: int) -> bool:
    if sys.platform == "linux":
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b") ")[2].startswith(b"Z")
    return False  # elsewhere `getsid` fails for one


def members(session: int, leader_exited: bool) -> list[int]:
    found = []
    for pid in _process_ids():
        with suppress(OSError):
            if os.getsid(pid) == session and not _is_zombie(pid):
                found.append(pid)
    # A leader that has come back is a stranger who was given the same number.
    return [] if leader_exited and session in found else found


def stop(sessions: dict[int, bool]) -> None:
    """Terminate, then force. Each session maps to whether its leader has exited."""
    deadline = time.monotonic() + GRACE_SECONDS
    asked: set[int] = set()
    while left := [pid for session in sessions.items() for pid in members(*session)]:
        late = time.monotonic() - deadline
        for pid in left:
            with suppress(OSError):
                if late > 0:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    os.kill(pid, signal.SIGTERM)
        if late > GRACE_SECONDS:
            return  # what is left belongs to another user, or is stuck in the kernel
        asked.update(left)
        time.sleep(0.01)


def _watch() -> None:
    sessions: dict[int, bool] = {}
    for line in sys.stdin:
        event, number = line.split()
        if event == "over":
            sessions.pop(int(number), None)
        else:
            sessions[int(number)] = event == "exited"
    stop(sessions)


if __name__ == "__main__":
    _watch()
