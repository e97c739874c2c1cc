"""From what the user typed to a session, before anything is on screen."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engine import git
from engine.errors import TillerError, UsageError
from engine.host import directory, sockets, starting
from engine.log.listing import list_sessions
from engine.log.lookup import find_session
from engine.log.store import SessionLocked
from engine.protocol.views import Status
from engine.session.launch import Launch

LISTEN_TIME = 1.5  # seconds; a chat that has only just started does not listen yet


async def require_listener(locked: SessionLocked) -> str:
    """The id of a locked session, if its process takes clients. `tiller -p` does not."""
    if not await directory.locate(locked.session_id, LISTEN_TIME):
        raise locked
    return locked.session_id


class Residents(NamedTuple):
    """The sessions of one checkout."""

    live: list[Status]  # oldest first
    latest: str | None  # a live one, if any is
    title: str


def residents(tops: Sequence[Path], live: Sequence[Status]) -> list[Residents]:
    """For each of those checkouts. Blocking."""
    from engine.worktrees import places

    stored, found = list_sessions(), []
    for top in tops:
        here = [each for each in live if Path(each.cwd).is_relative_to(top)]
        known = [(each.session, each.title) for each in reversed(here)]
        known += [(row.id, row.title) for row in places.sessions_in(top, stored)]
        title = next((title for _, title in known if title), "")
        found.append(Residents(here, known[0][0] if known else None, title))
    return found


async def resolve(query: str, cwd: Path | None = None) -> str:
    """As `--resume` does, and also by a worktree's name, which beats the mere start of an id."""
    try:
        found = await _by_name_or_id(query)
    except UsageError:
        if of_tree := await _in_worktree(query.strip(), cwd):
            return of_tree
        raise
    by_prefix = found != query.strip() and found.startswith(query.strip().lower())
    return (by_prefix and await _in_worktree(query.strip(), cwd)) or found


async def _in_worktree(name: str, cwd: Path | None) -> str | None:
    """If several repositories have one of that name, that of `cwd` is meant."""
    from engine.worktrees import places

    def find(live: list[Status]) -> str | None:
        folders = {each.cwd for each in live} | {row.cwd or "" for row in list_sessions()}
        trees = {places.tree_of(Path(each)) for each in folders if "/worktrees/" in each}
        named = [tree for tree in trees if tree and tree.name == name and tree.is_dir()]
        if len(named) > 1 and (top := git.top_of(cwd or Path.cwd())):
            named = [each for each in named if places.main_of(each) == places.main_of(top)] or named
        if len(named) > 1:
            raise UsageError(f"{len(named)} worktrees are named {name!r}. Ask in its repository.")
        return residents(named, live)[0].latest if named else None

    return await asyncio.to_thread(find, [each for _, each in (await directory.survey()).sessions])


async def _by_name_or_id(query: str) -> str:
    """Also for a live session that has written nothing yet."""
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
