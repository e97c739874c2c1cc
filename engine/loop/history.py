"""A loop's past iterations, read back from the log."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from engine.log.replay import Lineage
from engine.log.tree import changes_from
from engine.paths import LOOP_FOLDER
from engine.protocol import entries as e
from engine.protocol.commands import RollBackIteration
from engine.protocol.items import QueuedMessage
from engine.protocol.loop import FileDiff, IterationReport
from engine.session.history import rewind
from engine.session.session import Session
from engine.session.step import Elsewhere, Refused


@dataclass
class _Past:
    began_at: str  # an entry's id
    ended: e.IterationEnded | None = None
    snapshots: list[e.FilesSaved] = field(default_factory=list)


def _read(session_id: str) -> dict[int, _Past]:
    found: dict[int, _Past] = {}
    current, running = None, False
    for entry, _ in Lineage(session_id).entries():
        match payload := entry.payload:
            case e.LoopStarted() | e.HeaderWritten():
                found, current, running = {}, None, True
            case e.LoopStopped() | e.LoopContinued():
                running = isinstance(payload, e.LoopContinued)
            case e.IterationBegan(row):
                current = found.setdefault(row.number, _Past(entry.id))
            case e.IterationEnded() if current:
                current.ended, current = payload, None
            # In what 0.1.0 wrote, the end of a call that an abort cut short follows the stop.
            case e.FilesSaved(moment=moment) if current and (running or moment == "after"):
                current.snapshots.append(payload)
    return found


async def _all(session: Session) -> dict[int, _Past]:
    return await asyncio.to_thread(_read, session.log.id) if session.state.loop else {}


async def _one(session: Session, number: int) -> _Past:
    if not (past := (await _all(session)).get(number)):
        raise Refused(f"This session's loop has no iteration {number}.")
    return past


async def reports(session: Session, include_content: bool) -> list[IterationReport]:
    ended = (past.ended for past in (await _all(session)).values() if past.ended)
    found = [IterationReport(each.row, each.content if include_content else None) for each in ended]
    if (loop := session.state.loop) and loop.iteration > len(found):
        found.append(IterationReport(loop.rows[len(found) - loop.iteration]))
    return found


async def changes(session: Session, number: int) -> list[FileDiff]:
    made = changes_from((await _one(session, number)).snapshots)
    diffs = await session.project.files.diffs(made) if made else []
    return [each for each in diffs if not each.path.startswith(LOOP_FOLDER)]


async def roll_back(session: Session, command: RollBackIteration) -> None:
    session.running.require_free("roll an iteration back")
    # An iteration that was stopped just now may still be writing.
    await Elsewhere(partial(session.running.children_ended, 5))
    past = await Elsewhere(partial(_one, session, command.number))
    await rewind.restore_files(session, past.began_at, overwrite=command.overwrite)
    if (loop := session.state.loop) and not loop.completed:
        news = (
            f"I have put the files back as they were before iteration {command.number}. "
            "Check them before you rely on tasks, notes or events."
        )
        session.record(e.LoopGuided(QueuedMessage("rolled-back", "steer", news)))
