"""From what the user typed to a session, before anything is on screen."""

import asyncio
from dataclasses import replace

from engine.errors import TillerError, UsageError
from engine.host import directory, sockets, starting
from engine.log.lookup import find_session
from engine.log.store import SessionLocked
from engine.session.launch import Launch

LISTEN_TIME = 1.5  # seconds; a chat that has only just started does not listen yet


async def require_listener(locked: SessionLocked) -> str:
    """The id of a locked session, if its process takes clients. `tiller -p` does not."""
    if not await directory.locate(locked.session_id, LISTEN_TIME):
        raise locked
    return locked.session_id


async def resolve(query: str) -> str:
    """As `--resume` does, and also for a live session that has written nothing yet."""
    try:
        return await asyncio.to_thread(find_session, query)
    except UsageError:
        wanted = query.strip().casefold()
        live = [status.session for _, status in (await directory.survey()).sessions]
        if wanted and len(found := [e for e in live if e.casefold().startswith(wanted)]) == 1:
            return found[0]
        raise


async def make_live(session_id: str, launch: Launch) -> str:
    """The socket of that session, which the host opens if no process has it."""
    if name := await directory.locate(session_id):
        return name
    try:
        await starting.open_in_host(replace(launch, resume=session_id))
    except TillerError:  # Another process may have got there first.
        if name := await directory.locate(session_id, LISTEN_TIME):
            return name
        raise
    return sockets.HOST_SOCKET


async def likeliest(launch: Launch) -> str:
    """The live session that `tiller attach` means: this folder's first, then one left alone."""
    found = await directory.survey()
    if not found.sessions:
        advice = "`tiller --continue` opens this folder's latest, and `tiller --resume` any other."
        raise UsageError(" ".join(("No session is live.", *found.problems, advice)))
    return max(
        (status for _, status in reversed(found.sessions)),  # the newest wins a tie
        key=lambda s: (s.cwd == str(launch.cwd), not s.attached, s.pending_prompts, s.messages > 0),
    ).session
