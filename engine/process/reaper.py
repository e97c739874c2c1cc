"""Stops every process that a command started, even once Tiller is dead.

Each command leads a POSIX session. That holds more than its process group does: `timeout` and
job control start groups of their own. On Linux, a child that leaves the session is known by a
variable in its environment. Run as a script, this reads `started ID`, `exited ID` (the leader is
gone, others are not) and `over ID` from a pipe, which closes however Tiller ends.
"""

import os
import signal
import sys
import time
from contextlib import suppress

GRACE_SECONDS = 1.0
MARK = "TILLER_COMMAND"  # its value is TILLER_PID.SESSION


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


def _is_marked(pid: int, mark: bytes) -> bool:
    if sys.platform == "linux":
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            return mark in file.read()
    return False


def members(session: int, leader_exited: bool, tiller: int | None = None) -> list[int]:
    sessions = {}
    for pid in _process_ids():
        with suppress(OSError):
            sessions[pid] = os.getsid(pid)
    mark = f"{MARK}={tiller or os.getpid()}.{session}\0".encode()
    # The kernel's own threads, often most of the list, are in no session.
    ours = {sessions[pid] for pid in sessions if sessions[pid] and _is_marked(pid, mark)}
    found = []
    for pid, its_session in sessions.items():
        with suppress(OSError):
            if (its_session == session or its_session in ours) and not _is_zombie(pid):
                found.append(pid)
    # A leader that has come back is a stranger who was given the same number.
    reused = leader_exited and session in found
    return [pid for pid in found if not (reused and sessions[pid] == session)]


def stop(
    sessions: dict[int, bool], tiller: int | None = None, grace: float = GRACE_SECONDS
) -> None:
    """Terminate, then force. Each session maps to whether its leader has exited."""
    deadline = time.monotonic() + grace
    asked: set[int] = set()
    while left := [pid for session in sessions.items() for pid in members(*session, tiller)]:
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


def _watch(tiller: int) -> None:
    sessions: dict[int, bool] = {}
    for line in sys.stdin:
        event, word = line.split()
        if event == "over":
            sessions.pop(int(word), None)
        else:
            sessions[int(word)] = event == "exited"
    stop(sessions, tiller)


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
