"""Taking back a hunk or a file. The snapshots keep what it replaces, and the model is told."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from engine.changes import from_snapshots
from engine.changes.comparing import Compared
from engine.changes.listing import Side, version_of
from engine.changes.putting import Put, put_all
from engine.log.files import new_id
from engine.protocol import entries as e
from engine.protocol.commands import Revert
from engine.protocol.items import UserItem
from engine.session.console.review import scopes
from engine.session.history.edits import short_diff
from engine.session.history.imports import objection_of
from engine.session.session import Session
from engine.session.step import Elsewhere, Refused
from engine.session.turn import messages
from engine.snapshots.contents import name_of


async def revert(session: Session, command: Revert) -> None:
    async def plan() -> tuple[str, list[Put], tuple[str, ...]]:
        what, puts = await _planned(session, command)
        names = (name_of(put.target.data or b"").hex() for put in puts if put.target)
        return what, puts, await asyncio.to_thread(tuple, names)

    what, puts, wrote = await Elsewhere(plan, on_cancel="refuse")
    id, diff = await _carry_out(session, puts)
    session.record(e.Reverted(id, what, wrote=wrote))
    _tell(session, f"The user reverted {what}.\nDo not make that change again unless asked.", diff)


async def undo_revert(session: Session) -> None:
    if not session.state.review.reverts:
        raise Refused("There is no revert to undo.")
    last = session.state.review.reverts[-1]
    puts = await Elsewhere(partial(_way_back, session, last), on_cancel="refuse")
    if isinstance(puts, str):  # It is given up, or it would stand in the way of all earlier ones.
        session.record(replace(last, undone=True))
        raise Refused(f"Cannot bring back {last.what}: {puts} /rewind may still reach it.")
    _, diff = await _carry_out(session, puts)
    session.record(replace(last, undone=True))
    _tell(session, f"The user undid that revert, and so brought back {last.what}.", diff)


async def _planned(session: Session, command: Revert) -> tuple[str, list[Put]]:
    listing, pair = await scopes.find(session, command.scope, command.path)
    if listing.why_fixed:
        raise Refused(listing.why_fixed)
    [(old, new)] = await pair.source.read([pair], to_write=command.hunks is None)
    if version_of(old, new) != command.version:
        raise Refused(f"{pair.name} has changed since it was shown. Look at it again.")
    if problem := next((side.problem for side in (old, new) if side and side.problem), None):
        raise Refused(f"Cannot revert {pair.name}. {problem}")
    if command.hunks is None or not (old and new):
        if command.hunks is not None:  # Its one hunk is the whole file.
            return await _planned(session, replace(command, hunks=None))
        if pair.old_path and pair.old_name:
            back = Put(pair.old_name, pair.old_path, None, old)
            what = f"the move of {pair.old_name} to {pair.name}"
            return what, [back, Put(pair.name, pair.path, new, None)]
        kind = "the changes to" if old and new else "the deletion of" if old else "the creation of"
        return f"{kind} {pair.name}", [Put(pair.name, pair.path, new, old)]
    numbers, compared = set(command.hunks), Compared(pair.name, old, new)
    hunks = await asyncio.to_thread(lambda: compared.hunks)
    if not numbers or not numbers <= set(range(len(hunks))):
        raise Refused(f"{pair.name} has no such hunk.")
    target = Side(new.mode, "", compared.without(numbers))
    which = "the change" if len(numbers) == 1 else f"{len(numbers)} changes, starting"
    what = f"{which} at {pair.name}:{hunks[min(numbers)].new + 1}"
    return what, [Put(pair.name, pair.path, new, target)]


async def _way_back(session: Session, revert: e.Reverted) -> list[Put] | str:
    """Or why there is none."""
    history, changes = session.project.files, [(revert.change, None)]
    left = {path: new for _, path, _, new in (await history.net_changes(changes))[0]}
    listing = await from_snapshots.list_changes(history, changes, "", "")
    puts = []
    for pair in listing.pairs.values():
        [(old, now)] = await pair.source.read([pair])
        then = left[pair.path]
        # The snapshot is taken a moment after the revert, and may hold a later write.
        as_left = not now or now.id in revert.wrote
        if not as_left or (now and now.id) != (then and then.oid and then.oid.hex()):
            return f"{pair.name} has changed since."
        if old and old.problem:
            return old.problem
        if pair.old_path and pair.old_name:
            puts += [
                Put(pair.old_name, pair.old_path, None, old),
                Put(pair.name, pair.path, now, None),
            ]
        else:
            puts.append(Put(pair.name, pair.path, now, old))
    return puts or "its snapshot is gone, or the file is."


async def _carry_out(session: Session, puts: Sequence[Put]) -> tuple[str, str]:
    """Returns the id of the change, and as much of its diff as the model may see."""
    history, masker, id = session.project.files, session.project.tools.masker, new_id()
    paths = [Path(os.fsdecode(put.path)) for put in puts]

    def write() -> str:
        put_all(puts)
        _, _, now, target = puts[0]
        if not (now and target) or objection_of(session)(paths[0]):
            return ""
        masker.look(paths)
        return short_diff(masker, now.data or b"", target.data or b"")

    async def work() -> str:
        problems: list[str] = []
        async with history.recording(id, paths, whole=False, warn=problems.append):
            if problems:
                raise Refused(f"Nothing was changed, since it could not be undone. {problems[0]}")
            return await asyncio.to_thread(write)

    session.log.materialise()
    session.record(e.FilesSaved(id, "before", id, by_user=True))
    return id, await Elsewhere(work)


def _tell(session: Session, news: str, diff: str) -> None:
    text = f"{news} This is what that did to the file:\n{diff}" if diff else news
    messages.append_aside(session, UserItem(text, "system_reminder", reason="restored"))
