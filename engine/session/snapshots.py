"""Recording what each call does to files, and finishing a restore."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib import import_module
from itertools import islice
from typing import TypeVar

from engine.faults import explain
from engine.log.files import new_id
from engine.protocol.entries import FilesSaved
from engine.protocol.items import ToolUseBlock
from engine.protocol.views import FileLeft
from engine.session import context, interruptions
from engine.session.session import Session

T = TypeVar("T")

_HEADLESS_DELAY = 0.25  # seconds; a script that only asks a question is spared the work
_NAMED = 20


def learn_folder(session: Session) -> None:
    async def learn() -> None:
        if not session.launch.interactive:
            await asyncio.sleep(_HEADLESS_DELAY)
        await asyncio.to_thread(import_module, "engine.snapshots.history")
        session.workspace.files.learn()

    session.jobs.start(learn)


def recorded(
    session: Session, call: ToolUseBlock | None, run: Callable[[], Awaitable[T]]
) -> Callable[[], Awaitable[T]]:
    """Logs the call as a change, and wraps it so that it can be undone, however it ends.

    Without a call, `run` may change anything.
    """
    owner, workspace, id = session.parent or session, session.workspace, new_id()
    if owner is session:
        session.record(FilesSaved(id, "before", id))
    else:
        owner.jobs.report(owner.record, FilesSaved(id, "before", id))

    async def watched() -> T:
        named, whole = workspace.tools.reach(call) if call else ([], True)
        async with workspace.files.recording(id, named, whole=whole, warn=owner.warn_later):
            return await run()

    return watched


async def restore(session: Session, id: str) -> Callable[[], None]:
    """Returns the step that reports how it went."""
    try:
        restored = await session.workspace.files.restore(id)
    except Exception as error:
        return partial(_end_restore, session, id, explain(error))
    return partial(_restored, session, id, restored.files, restored.left)


def finish_restore(session: Session) -> None:
    """One that a kill cut short. Turns wait for it."""
    if id := session.state.restoring:
        session.notice("Tiller stopped during a rewind, and is finishing it.")
        session.preparing.add("restore")
        session.jobs.start(partial(restore, session, id), lambda report: report())


def _restored(session: Session, id: str, files: list[str], left: list[FileLeft]) -> None:
    session.notice(f"Restored {len(files):,} file{'s' * (len(files) != 1)}.")
    if files and (rewind := session.state.last_rewind) and not rewind.conversation:
        session.record(context.reminder(f"{interruptions.RESTORED} {', '.join(files[:50])}"))
    _end_restore(session, id, f"Could not restore {listing(left)}" if left else None)


def _end_restore(session: Session, id: str, failure: str | None) -> None:
    session.preparing.discard("restore")
    session.record(FilesSaved(id, "after", id, restore=True))
    if failure:
        session.notice(failure, "error")


def listing(files: Sequence[FileLeft]) -> str:
    """Those with the same reason stand together."""
    by_reason: dict[str, list[str]] = {}
    for file in files:
        by_reason.setdefault(file.why, []).append(file.path)
    parts = []
    for why, paths in islice(by_reason.items(), _NAMED):
        more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
        parts.append(f"{', '.join(paths[:_NAMED])}{more} ({why})")
    return "; ".join(parts) + ("; and more." if len(by_reason) > _NAMED else ".")
