"""The jobs that find out what the model is to be told. `telling` puts it into the history."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from engine.git import top_of
from engine.protocol.entries import GitBranchSeen
from engine.protocol.items import ToolUseBlock
from engine.session.history import coaching, facts, system_prompt
from engine.session.parts.briefing import Findings
from engine.session.parts.git_status import PATIENCE, Checkout, find_checkout
from engine.session.session import Session

if TYPE_CHECKING:
    from engine.snapshots.onlooking import Edit

_FILES_FOLLOWED = 200  # of those that the model has seen, the latest

Look = Callable[[], Awaitable[Findings]]
_Survey = tuple[Checkout | None, Sequence["Edit"]]


def take(session: Session, found: Findings) -> None:
    session.briefing.take(found)
    # A session that is only opened to be read keeps the branch that it worked on.
    worked = (session.running.turn or session.running.outcome) and not session.log.read_only
    if worked and found.branch is not None and found.branch != session.state.git_branch:
        session.record(GitBranchSeen(found.branch))
    for warning in found.warnings:
        session.jobs.warn_once(warning)


def before_turn(session: Session) -> Look:
    """The job also waits for the set-up, whose trust and rules decide what may be read."""
    nested, seen = _nested_told(session), _seen(session)
    first, project = system_prompt.is_unfinished(session), session.project

    async def survey() -> _Survey:
        checkout, edits = await _survey(session, seen)
        return checkout, () if first else edits

    def read() -> Findings:
        found = _read_instructions(session, nested)
        if session.parent:
            return found
        return found._replace(language_servers=project.find_language_servers())

    async def look() -> Findings:
        files, taken = asyncio.ensure_future(survey()), False
        try:
            await asyncio.gather(session.setup.settled(), _probe(session))
            await session.setup.servers_started()
            found = await asyncio.to_thread(read)
            if coaching.task_of(session):
                found = found._replace(files=await asyncio.to_thread(_list_files, session))
            slow = project.follows_files and project.files.slow_to_survey
            if not (await asyncio.wait([files], timeout=0 if slow else PATIENCE))[0]:
                return found
            checkout, edits = files.result()
            if checkout:
                await session.briefing.git.briefly(checkout)
            late = checkout and not session.briefing.git.latest
            rest, taken = await _put_in_words(session, checkout, edits), True
            if checkout and late:
                session.jobs.report(partial(_await_status, session), checkout)
            return found._replace(facts=rest.facts, edits=rest.edits, branch=rest.branch)
        finally:
            if not taken:  # It is slow, or the turn has been stopped.
                session.jobs.report(partial(_follow_up, session), files)

    return look


def after_calls(session: Session, calls: Sequence[ToolUseBlock]) -> Look:
    """They named files, perhaps in a subfolder with instructions of its own."""
    seen = _seen(session)

    def read() -> Findings:
        touched = [path for call in calls for path in session.project.tools.touched(call)]
        return _read_instructions(session, (), touched)

    async def look() -> Findings:
        if seen:
            session.project.files.keep_seen(seen)
        return await asyncio.to_thread(read)

    return look


def at_instructions(session: Session) -> Look:
    """Outside a turn, where no logged prompt has brought the masker up to date."""

    def read() -> Findings:
        session.project.tools.masker.look()
        return _read_instructions(session, ())

    return partial(asyncio.to_thread, read)


def ahead(session: Session, then: Callable[[], object] = lambda: None) -> None:
    """While the user reads or types, so that Enter finds git's answer waiting."""

    async def look() -> Findings:
        await asyncio.gather(session.setup.at_rest(), _probe(session))
        if session.running.turn:
            return Findings()
        checkout, _ = await _survey(session, None)
        found = await at_instructions(session)()
        if checkout:
            await session.briefing.git.briefly(checkout)
        rest = await _put_in_words(session, checkout, ())
        return found._replace(facts=rest.facts, branch=rest.branch)

    def done(found: Findings) -> None:
        if not session.running.turn:  # which looks for itself
            take(session, found)
        then()

    session.briefing.told(session.state)  # The first time, that goes through the whole history.
    session.jobs.start(look, done, lambda _: None)  # The turn meets any fault, and reports it.


def _list_files(session: Session) -> tuple[str, ...]:
    from engine.session.history.imports import objection_of

    return coaching.files_in(session.project.cwd, objection_of(session))


def _seen(session: Session) -> dict[str, str]:
    """A child's changes are recorded as its parent's, and it has no user of its own."""
    seen = {} if session.parent else session.briefing.seen(session.state)
    return dict(list(seen.items())[-_FILES_FOLLOWED:])


def _nested_told(session: Session) -> list[str]:
    told, topic = session.briefing.told(session.state), system_prompt.NESTED
    return [each.removeprefix(topic) for each in told if each.startswith(topic) and told[each]]


async def _probe(session: Session) -> None:
    if session.project.tools.sandbox.confined is None and facts.wanted(session) == "all":
        await session.project.tools.probe_sandbox()


async def _survey(session: Session, seen: dict[str, str] | None) -> _Survey:
    """Starts git if need be. The user's edits are taken only if `seen` is given."""
    project, mark = session.project, None
    edits: Sequence[Edit] = ()
    finding = asyncio.ensure_future(asyncio.to_thread(find_checkout, project.cwd))
    if seen or project.follows_files:
        mark, edits = await project.files.survey(None if session.parent else seen)
    if (checkout := await finding) and facts.wanted(session) == "all":
        session.briefing.git.refresh(checkout, mark, project.consent)
    return checkout, edits


def _follow_up(session: Session, survey: asyncio.Future[_Survey]) -> None:
    """What a request could not wait for goes with a later one."""

    async def look() -> Findings:
        checkout, edits = await survey
        await session.setup.at_rest()
        found = await _put_in_words(session, checkout, edits)
        if checkout:
            session.jobs.report(partial(_await_status, session), checkout)
        return found

    session.jobs.start(look, partial(take, session))


def _await_status(session: Session, checkout: Checkout) -> None:
    async def look() -> Findings:
        await session.briefing.git.eventually()
        return await _put_in_words(session, checkout, ())

    session.jobs.start(look, partial(take, session))


async def _put_in_words(
    session: Session, checkout: Checkout | None, edits: Sequence["Edit"]
) -> Findings:
    status, rules = session.briefing.git.latest, session.project.permissions
    on_branch = (
        checkout and not checkout.detached and (checkout.branch or (status and status.branch))
    )
    branch = facts.printable(on_branch or "") if checkout else None

    def write() -> Findings:
        from engine.session.history.edits import edits_note
        from engine.session.history.imports import objection_of

        objection = objection_of(session)
        return Findings(
            facts.of_git(session.project.cwd, checkout, status, objection),
            edits=edits_note(session, edits, objection) if edits else None,
            branch=branch,
        )

    if edits or (status and status.entries and (rules.deny or rules.ask)):
        return await asyncio.to_thread(write)
    return Findings(
        facts.of_git(session.project.cwd, checkout, status, lambda _: None), branch=branch
    )


def _read_instructions(
    session: Session, nested_told: Sequence[str], touched: Iterable[Path] = ()
) -> Findings:
    """Blocking."""
    from engine.extensions.instructions import (
        is_instruction_file,
        load_instructions,
        subfolder_instructions,
    )
    from engine.extensions.notes import for_prompt
    from engine.session.history.imports import bounds_of

    cwd, environ, bounds = session.project.cwd, session.launch.environ, bounds_of(session)
    general, warnings = load_instructions(cwd, environ, bounds)
    nested, already = dict.fromkeys(nested_told, ""), [each.path for each in general]
    for path in (*filter(is_instruction_file, map(Path, nested_told)), *touched):
        found, more = subfolder_instructions(cwd, path, already, environ, bounds)
        nested |= {str(each.path): each.text for each in found}
        warnings += more
    instructions = {str(each.path): each.text for each in general}
    notes, more = for_prompt(cwd)
    return Findings(
        instructions=instructions,
        nested=nested,
        warnings=(*warnings, *more),
        worktree=_about_worktree(cwd, bounds.objection) if facts.wanted(session) == "all" else None,
        notes=notes,
    )


def _about_worktree(cwd: Path, objection: Callable[[Path], object]) -> str | None:
    if not ((top := top_of(cwd)) and (top / ".git").is_file()):
        return None
    from engine.worktrees.preparing import describe

    return describe(top, objection)
