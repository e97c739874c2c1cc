"""Stops every process that a command started, even once Tiller is dead.

Each command leads a POSIX session. That holds more than its process group does: `timeout` and
job control start groups of their own. On Linux, a child that leaves the session is known by a
variable in its environment.

Run as a script, this gets what was said on a lifeline, whose pipe closes however Tiller ends. Each
word is `EVENT:ID:OWNER`. The event is `started`, `exited` (the leader is gone, others are not) or
`free` (it goes on, in other care). The owner, if known, is the Tiller process that started it.
"""

import os
import signal
import sys
import time
from contextlib import suppress

GRACE_SECONDS = 1.0
_EXEC_TRIES = 200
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


def is_running(pid: int) -> bool:
    try:
        os.getsid(pid)
        return not _is_zombie(pid)
    except OSError:
        return False


def _is_marked(pid: int, mark: bytes) -> bool:
    if sys.platform == "linux":
        with suppress(OSError, IndexError):
            return mark in _environment(pid)
    return False


def _environment(pid: int) -> bytes:
    """It reads as empty for a moment while a process starts another program."""
    for _ in range(_EXEC_TRIES):
        with open(f"/proc/{pid}/environ", "rb") as file:
            if found := file.read():
                return found
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b") ")[2].split()
        code_end, start, end = fields[24], fields[47], fields[48]
        if fields[0] == b"Z" or (code_end != b"0" and start == end != b"0"):
            break  # It has ended, or has no variables.
        time.sleep(0.001)
    return b""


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
    sessions: dict[int, bool], owners: dict[int, int] | None = None, grace: float = GRACE_SECONDS
) -> None:
    """Terminate, then force. Each session maps to whether its leader has exited, and in `owners`
    to the process that started it, if that is not this one."""
    marked = [(id, exited, (owners or {}).get(id)) for id, exited in sessions.items()]
    deadline = time.monotonic() + grace
    asked: set[int] = set()
    while left := [pid for session in marked for pid in members(*session)]:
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


def _stop_what_is_left(tiller: int, heard: list[str]) -> None:
    sessions: dict[int, bool] = {}
    owners: dict[int, int] = {}
    freed: set[int] = set()
    for event, number, owner in (word.split(":") for word in heard):
        session = int(number)
        if event == "free":
            freed.add(session)
            sessions.pop(session, None)
        elif owner or session not in freed:  # A command may name itself after it was freed.
            sessions[session] = event == "exited"
            owners[session] = int(owner or tiller)
    stop(sessions, owners)


if __name__ == "__main__":
    _stop_what_is_left(int(sys.argv[1]), sys.argv[2:])
