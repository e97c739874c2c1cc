"""A running loop. What it must remember is in the log; this holds only what is under way."""

import asyncio
from functools import partial

from engine.errors import TillerError
from engine.extensions.lsp.finding import Search
from engine.faults import explain
from engine.log.loop_state import LoopState
from engine.log.store import now_ms
from engine.loop import guidance, judging
from engine.loop.concluding import Conclusion
from engine.loop.external import vet_commands
from engine.loop.folder import LoopFolder
from engine.loop.iteration import Iteration
from engine.loop.mirror import Mirror
from engine.loop.stopping import record_stop
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.loop import LoopOutcome
from engine.protocol.views import Conversation
from engine.session import views
from engine.session.parts.running import StandIn
from engine.session.session import Session
from engine.session.step import JobGroup


class LoopDriver:
    name = "loop"
    runs_detached = True

    def __init__(self, session: Session, loop: LoopState, *, carry_on: bool = False) -> None:
        self._session, self._loop, self._carry_on = session, loop, carry_on
        self._folder = LoopFolder(session.project.cwd, loop.id)
        self._jobs = JobGroup(session.step, self._fail)
        self._iteration: Iteration | None = None
        self._conclusion: Conclusion | None = None
        self._outcome: LoopOutcome | None = None
        self._preparing = False
        self.mirror: StandIn | None = None
        session.running.drive(self, loop=self)
        time_left = partial(asyncio.sleep, (loop.deadline_ms - now_ms()) / 1000)
        self._jobs.start(time_left, lambda _: self._stop(judging.out_of_time(loop.spec)))

    @property
    def digest(self) -> Conversation | None:
        """The iteration's own, while its session is at work."""
        return self._iteration.digest if self._iteration and not self._conclusion else None

    @property
    def checking(self) -> str | None:
        return self._conclusion.checking if self._conclusion else None

    def takes(self, command: c.Command) -> bool:
        session, iteration = self._session, self._iteration
        match command:
            case c.Submit(text, attachments) | c.Steer(text, attachments):
                guidance.add(session, iteration, "steer", text, attachments)
                session.draft.save("")
            case c.FollowUp(text, attachments):
                guidance.add(session, iteration, "follow_up", text, attachments)
                session.draft.save("")
            case c.Interject(text) | c.OutsideEvent(text):
                guidance.add(session, iteration, "steer", text)
            case c.Prompt(text):
                guidance.add(session, iteration, "follow_up", text)
            case c.EditQueued() | c.DropQueued():
                guidance.change(session, self._loop, iteration, command)
            case c.SteerNow() if iteration:
                guidance.hurry(session, self._loop, iteration)
            case c.HandOver() | c.SetTodos() if iteration:
                iteration.send(command)
                return False
            case _:
                return False
        return True

    def tell(self, source: str, text: str) -> None:
        """News such as a job's end is for the iteration that is running, or for nobody."""
        if self._iteration:
            self._iteration.tell(source, text)

    def advance(self) -> None:
        """Called at the end of every step of the session."""
        session, iteration = self._session, self._iteration
        try:
            if iteration and iteration.outcome and not self._conclusion:
                self._conclude(iteration)
            elif not (iteration or self._preparing or session.running.children):
                self._go_on()
        except (TillerError, OSError) as error:
            self._fail(error)

    def session_is_free(self) -> None:
        """The session itself has no turns while a loop runs."""

    def revoke(self, reason: str) -> None:
        session = self._session
        self._jobs.close()
        if self._iteration:
            self._iteration.end()
        session.project.set_variables({})
        message = "Interrupted." if reason == "cancelled" else f"Interrupted: {reason.rstrip('.')}."
        outcome = self._outcome or LoopOutcome("interrupted", message, judging.INTERRUPTED)
        session.emit(ev.TranscriptReplaced(session.page()))
        record_stop(session, self._loop, outcome)
        if self._loop.open:
            session.emit(ev.IterationOver(self._loop.rows[-1]))
        session.emit(ev.LoopOver(views.loop_view(session, self._loop)))

    def _go_on(self) -> None:
        session, loop = self._session, self._loop
        if session.step.audience.editing in loop.guidance:
            return  # The next prompt would hold the old text.
        judge = judging.budget_spent if loop.open else judging.verdict
        if outcome := judge(loop, now_ms()):
            self._stop(outcome)
            return
        self._preparing = True

        async def prepare() -> Search:
            await vet_commands(session, loop.spec)
            return await asyncio.to_thread(session.project.find_language_servers)

        self._jobs.start(prepare, self._begin_iteration)

    def _begin_iteration(self, servers: Search) -> None:
        session, loop, self._preparing = self._session, self._loop, False
        if session.running.leaving:
            return
        session.project.use_language_servers(servers, session.jobs)
        session.project.offer_tools(session.jobs.warn_once)
        carry_on, self._carry_on = self._carry_on, False
        try:
            self._iteration = Iteration(session, loop, self._folder, self._show, carry_on=carry_on)
        except (TillerError, OSError) as error:
            self._fail(error)

    def _show(self, mirror: Mirror) -> None:
        self.mirror = mirror

    def _conclude(self, iteration: Iteration) -> None:
        session, loop = self._session, self._loop
        if isinstance(iteration.outcome, stream.Failed) and iteration.outcome.limit:
            outer = session.budget.exhausted()
            if outer and outer.event:
                session.emit(outer.event)
            spent = outer and LoopOutcome("error", str(outer), judging.LIMIT)
            if outcome := judging.budget_spent(loop, now_ms()) or spent:
                self._stop(outcome)
                return
        iteration.end()
        self._conclusion = Conclusion(
            session, loop, self._folder, iteration, self._jobs, self._concluded
        )

    def _concluded(self) -> None:
        self._iteration = self._conclusion = None

    def _fail(self, error: Exception) -> None:
        self._stop(LoopOutcome("error", explain(error), judging.FAILED))

    def _stop(self, outcome: LoopOutcome) -> None:
        self._outcome = outcome
        self._session.running.revoke_driver(outcome.message)
