"""Which process has which session. The sockets are the only record, so it cannot go stale."""

import asyncio
import contextlib
import math
from dataclasses import dataclass, field

from engine.errors import TillerError
from engine.host import calling, sockets
from engine.host.handshake import ListSessions
from engine.log import files
from engine.log.replay import read_header
from engine.protocol.views import Status

REPLY_TIME = 3  # seconds; a process that is stopped never replies
_RETRY_TIME = 0.05


@dataclass
class Survey:
    sessions: list[tuple[str, Status]] = field(default_factory=list)  # each with its socket
    problems: list[str] = field(default_factory=list)


def began(status: Status) -> tuple[float, str]:
    """A sort key, since ids are random. A session that has written nothing yet is the newest."""
    with contextlib.suppress(OSError):
        if header := read_header(files.log_path(status.session)):
            return header.created_at_ms, status.session
    return math.inf, status.session


async def survey(until: str | None = None) -> Survey:
    """Ask every process at once. Once the session `until` is found, the rest are not awaited."""
    found = Survey()

    async def visit(name: str) -> None:
        try:
            async with asyncio.timeout(REPLY_TIME):
                reply = await calling.ask(name, ListSessions())
        except calling.Unreachable:
            return
        except TimeoutError:
            found.problems.append(f"The Tiller behind {name} does not reply. Is it suspended?")
        except TillerError as error:
            found.problems.append(str(error))
        else:
            found.sessions += [(name, status) for status in reply.sessions]

    visits = [asyncio.create_task(visit(name)) for name in sockets.names()]
    try:
        for done in asyncio.as_completed(visits):
            await done
            if any(status.session == until for _, status in found.sessions):
                break
    finally:
        for each in visits:
            each.cancel()
    found.sessions.sort(key=lambda each: began(each[1]))
    return found


async def locate(session_id: str, patience: float = 0) -> str | None:
    """Its socket. `patience` is for a session that is on its way from one process to another."""
    now = asyncio.get_running_loop().time
    deadline = now() + patience
    while True:
        found = await survey(until=session_id)
        for name, status in found.sessions:
            if status.session == session_id:
                return name
        if now() >= deadline:
            if patience and found.problems:
                raise TillerError(f"Cannot reach session {session_id}. {found.problems[0]}")
            return None
        await asyncio.sleep(_RETRY_TIME)
