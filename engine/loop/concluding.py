"""Weighing up an iteration whose session has finished."""

from collections.abc import Callable

from msgspec.structs import replace

from engine.errors import TillerError
from engine.log.loop_state import LoopState
from engine.log.state import title_from
from engine.log.store import now_ms
from engine.log.tree import changes_from
from engine.loop import judging
from engine.loop.folder import LoopFolder
from engine.loop.iteration import Iteration
from engine.loop.routing import RESUME
from engine.paths import LOOP_FOLDER
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import ToolResult, ToolUseBlock
from engine.protocol.loop import Signal, TaskCounts
from engine.session.session import Session
from engine.session.step import JobGroup
from engine.session.turn import pipeline
from engine.tools.verdicts import RunOptions

CHECK_OUTPUT_BYTES = 12_000
KEPT_REPLY_CHARS = 20_000
_OUTPUT_FOLLOWS = ":\n"


class Conclusion:
    """Records `iteration_ended`, once the files have been compared and any check has run."""

    def __init__(
        self,
        session: Session,
        loop: LoopState,
        folder: LoopFolder,
        iteration: Iteration,
        jobs: JobGroup,
        then: Callable[[], None],
    ) -> None:
        self._session, self._loop, self._folder = session, loop, folder
        self._iteration, self._jobs, self._then = iteration, jobs, then
        outcome = iteration.outcome
        self._reply = outcome.text if isinstance(outcome, stream.Done) else None
        self._error = outcome.message if isinstance(outcome, stream.Failed) else None
        lines = folder.event_lines(iteration.number)
        self._harvest = judging.harvest(loop, iteration.hat, lines, self._reply)
        self._progressed = False
        self.checking: str | None = None
        jobs.report(self._compare, None)

    def _compare(self, _: None) -> None:
        session, found = self._session, self._loop.open
        assert found
        noted = self._folder.notes_digest() != found.began.notes_digest
        changes = changes_from(found.snapshots)
        news = judging.has_news(self._loop, self._iteration.hat, self._harvest.signals)
        known = noted or news or found.todos != session.state.todos

        async def changed_files() -> bool:
            try:
                paths = await session.project.files.changed_paths(changes)
            except TillerError:
                paths = None
            # A loop is not stopped for what cannot be seen.
            return paths is None or any(not p.startswith(LOOP_FOLDER) for p in paths)

        if known or not changes:
            self._check(known)
        else:
            self._jobs.start(changed_files, self._check)

    def _check(self, progressed: bool) -> None:
        self._progressed, command = progressed, self._loop.spec.check
        if not (command and self._harvest.claims_completion) or self._objection():
            self._record(None)
            return
        self.checking, session = command, self._session
        settings = replace(session.settings, max_tool_output=CHECK_OUTPUT_BYTES)
        call = ToolUseBlock(
            "check", "bash", {"command": command, "timeout": settings.bash_max_timeout}
        )
        # Not `approved`: it runs the model's code, so it belongs in the sandbox.
        run = pipeline.prepare(session, call, RunOptions(settings, lambda _: None, by_user=True))
        self._jobs.start(run, lambda finished: self._record(finished.result))

    def _objection(self) -> str | None:
        return judging.objection(self._loop, self._harvest.signals, self._session.state.todos)

    def _record(self, check: ToolResult | None) -> None:
        session, loop, digest = self._session, self._loop, self._iteration.digest
        signals, malformed, claimed = self._harvest
        objection = self._objection() if claimed else None
        if check and check.is_error:
            objection = f"`{loop.spec.check}` failed{_OUTPUT_FOLLOWS}{check.content}"
        if objection:
            signals = (*signals, Signal(RESUME, f"The loop is not complete, because {objection}"))
        said = (self._reply or "").rstrip().removesuffix(loop.spec.completion_promise)
        if objection:
            said = f"Not complete: {objection.partition(_OUTPUT_FOLLOWS)[0]}"
        row = replace(
            loop.rows[-1],
            status="failed" if self._error else "done",
            duration_ms=loop.iteration_ms(now_ms()),
            context_tokens=digest.context_tokens if digest else 0,
            context_window=digest.context_window if digest else 0,
            tasks=TaskCounts.of(session.state.todos),
            summary=self._error[:500] if self._error else title_from(said),
            claimed_completion=claimed,
        )
        content = (self._reply or self._error or "")[-KEPT_REPLY_CHARS:]
        completed = claimed and not objection
        session.record(
            e.IterationEnded(row, signals, content, self._progressed, malformed, completed)
        )
        for signal in signals:
            session.emit(ev.SignalPublished(signal))
        session.emit(ev.IterationOver(row, self._error))
        self._then()
