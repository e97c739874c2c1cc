"""Recording what each call does to files, and finishing a restore."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TypeVar

from engine.errors import TillerError
from engine.log.files import new_id
from engine.protocol.entries import FilesSaved
from engine.protocol.events import Idle
from engine.protocol.items import ToolUseBlock
from engine.protocol.views import FileLeft
from engine.session.history import context
from engine.session.session import Session
from engine.session.step import Elsewhere

T = TypeVar("T")

_HEAD_START = 0.25  # seconds, for a first request. A script that only asks is spared the work.
_NAMED = 20


def learn_folder(session: Session) -> None:
    async def learn() -> None:
        await session.setup.at_rest()
        if session.running.turn or not session.launch.interactive:
            await asyncio.sleep(_HEAD_START)
        await asyncio.to_thread(import_module, "engine.snapshots.history")
        session.project.files.learn()

    session.jobs.start(learn)


def recorded(
    session: Session,
    call: ToolUseBlock | None,
    run: Callable[[], Awaitable[T]],
    *,
    by_user: bool = False,
    id: str = "",
) -> Callable[[], Awaitable[T]]:
    """Logs the call as a change, and wraps it so that it can be undone, however it ends.

    Without a call, `run` may change anything.
    """
    owner, project, id = session.parent or session, session.project, id or new_id()
    if owner is session:
        session.record(FilesSaved(id, "before", id, by_user=by_user))

    async def watched() -> T:
        if owner is not session:  # A change that its log lacks could never be rewound.
            await owner.jobs.ask(partial(owner.record, FilesSaved(id, "before", id)))
        named, whole = project.tools.reach(call) if call else ([], True)
        jobs_watch = project.tools.jobs.may_react
        async with project.files.recording(id, named, whole=whole, warn=owner.jobs.warn_later):
            result = await run()
        if jobs_watch:
            project.tools.jobs.files_changed(await changed(named))
        return result

    async def changed(named: Sequence[Path]) -> Sequence[Path]:
        with suppress(TillerError):
            if (paths := await project.files.changed_paths([(id, None)])) is not None:
                return [project.cwd / path for path in paths]
        return named

    return watched


async def restore(session: Session) -> None:
    """Carries out the restore that the log has begun. After a cancel, it overwrites no more."""
    if not (id := session.state.restoring):
        return
    stop = threading.Event()
    try:
        files, left = await Elsewhere(
            partial(session.project.files.restore, id, stop.is_set), stop.set
        )
    except TillerError as error:
        session.notice(str(error), "error")
    else:
        session.notice(f"Restored {len(files):,} file{'s' * (len(files) != 1)}.")
        if files and (rewind := session.state.last_rewind) and not rewind.conversation:
            text = f"The user restored these files to an earlier state: {', '.join(files[:50])}"
            session.record(context.reminder(text, reason="restored"))
        if left:
            session.notice(f"Could not restore {listing(left)}", "error")
    session.record(FilesSaved(id, "after", id, restore=True))


async def finish_restore(session: Session) -> None:
    """One that a kill cut short."""
    if session.state.restoring and not session.log.read_only:
        session.notice("Tiller stopped during a rewind, and is finishing it.")
        with rewinding(session):
            await restore(session)


@contextmanager
def rewinding(session: Session) -> Iterator[None]:
    """Nothing starts meanwhile. What has come by then does; what waited before still waits."""
    queued = len(session.state.queue)
    try:
        with session.running.rewinding():
            yield
    finally:
        if len(session.state.queue) > queued:
            session.running.wind_down()
        elif not (session.running.now or session.log.failure):
            session.emit(Idle())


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
