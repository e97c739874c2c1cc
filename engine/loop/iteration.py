"""One iteration: a child session, whose progress is passed on as the parent's own."""

from collections.abc import Callable

from msgspec.structs import replace

from engine.errors import TillerError, cause_of
from engine.log import files
from engine.log.loop_state import LoopState
from engine.log.store import now_ms
from engine.loop import prompting, routing
from engine.loop.external import CommandModel
from engine.loop.folder import LoopFolder
from engine.loop.mirror import Mirror
from engine.loop.routing import backend_for
from engine.loop.tasks import with_tasks
from engine.protocol import commands as c
from engine.protocol import entries as e
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import AssistantItem, QueuedMessage, Todo, UserItem
from engine.protocol.loop import IterationRow
from engine.protocol.views import Conversation
from engine.session.children.child import ChildSession
from engine.session.history import context
from engine.session.launch import Limits
from engine.session.session import Session

MAX_REQUESTS = 500  # Progress is weighed between iterations, so each must end.
_PASSED_ON = (
    ev.TurnStarted,
    ev.CompactionStarted,
    ev.CompactionApplied,
    ev.CompactionFailed,
    ev.LoaderProgress,
    ev.ModelUnavailable,
)


class Iteration:
    """Begins the loop's next iteration, or takes up its open one."""

    def __init__(
        self,
        session: Session,
        loop: LoopState,
        folder: LoopFolder,
        show: Callable[[Mirror], None],
        *,
        carry_on: bool,
    ) -> None:
        self._session, self._loop, self._folder, self._show = session, loop, folder, show
        self._mirror: Mirror | None = None
        self._todos, self._attended = session.state.todos, True
        self.digest: Conversation | None = None
        self.outcome: stream.Done | stream.Failed | None = None
        began = loop.open.began if loop.open else self._plan()
        self.number = began.row.number
        self.hat = routing.hat_by_id(loop.spec, began.row.hat) or loop.spec.hats[0]
        variables = folder.prepare(self.number, session.launch.environ, ralph=loop.spec.ralph_tools)
        session.project.set_variables(variables)
        self._tasks = folder.tasks()
        resumes = bool(loop.open) and files.log_path(began.row.session_id).is_file()
        self._child = self._open_child(began.row.session_id if resumes else None, carry_on)
        self._mid_turn = self._child.in_turn
        if not resumes:
            began = replace(began, row=replace(began.row, session_id=self._child.id))
            session.record(began)
        session.emit(ev.IterationRunning(loop.rows[-1]))
        self._set_going(began)

    def send(self, command: c.Command) -> None:
        if self._attended and not self.outcome:
            self._child.send(command)

    def steer(self, message: QueuedMessage) -> None:
        if self._external:
            self._folder.leave_steer(self.number, message.text)
        else:
            self.send(c.Interject(message.text, message.id))

    def withdraw_steer(self, message_id: str) -> None:
        self.send(c.DropQueued(message_id))

    def tell(self, source: str, text: str) -> None:
        if not self._external:
            self.send(c.OutsideEvent(text, source))

    def end(self) -> None:
        if self._attended:
            self._attended = False
            self._child.end()
            self._look_at_folder()
            self._take_todos(with_tasks(self._todos, self._tasks))
            self._folder.let_go()

    def _look_at_folder(self) -> bool:
        """After commands have run. True if they have changed a task."""
        before = self._tasks
        try:
            self._folder.keep(self.number)
            self._tasks = self._folder.tasks()
        except (TillerError, OSError) as error:
            self._session.jobs.warn_once(f"The loop's files cannot be kept: {cause_of(error)}.")
        return self._tasks != before

    def _plan(self) -> e.IterationBegan:
        loop, assignment = self._loop, routing.assign(self._loop)
        hat, signals = assignment.hat, assignment.signals
        for signal in assignment.published:
            self._session.emit(ev.SignalPublished(signal))
        name, backend = backend_for(loop.spec, hat)
        row = IterationRow(
            number=loop.iteration + 1,
            hat=hat.id,
            hat_name=hat.name,
            backend=name
            if backend.model or backend.command
            else self._session.state.settings.model,
            session_id="",
            trigger="" if loop.next_hat else signals[0].topic,
            started_at_ms=now_ms(),
        )
        guidance, notes = tuple(loop.guidance.values()), self._folder.notes_digest()
        return e.IterationBegan(row, signals, assignment.waiting, guidance, notes)

    def _open_child(self, resume: str | None, carry_on: bool) -> ChildSession:
        session, loop = self._session, self._loop
        name, backend = backend_for(loop.spec, self.hat)
        self._external, model = bool(backend.command), backend.model
        if self._external:
            model = f"command/{name}"
            session.models.provide(CommandModel(session, self._folder, model, backend))
        most = loop.spec.max_cost_usd
        limits = Limits(
            scope="this iteration",
            max_requests=session.budget.limits.max_requests or MAX_REQUESTS,
            max_cost=None if most is None else most - (loop.cost or 0),
        )
        label = f"iteration {self.number}"
        return ChildSession(
            session,
            label,
            self._follow,
            resume=resume,
            model=model,
            limits=limits,
            carry_on=carry_on,
            chases_todos=False,  # Tasks are meant to outlast an iteration.
        )

    def _set_going(self, began: e.IterationBegan) -> None:
        child, session = self._child, self._session
        history = child.state.history
        guidance = () if self._external else self._loop.guidance.values()
        steers = [each for each in guidance if each.kind == "steer"]
        if not any(isinstance(item, UserItem) for item in history.items):
            if self._todos:
                self.send(c.SetTodos(self._todos, told=True))  # The prompt lists them.
            where = str(self._folder.scratchpad.relative_to(session.project.cwd.resolve()))
            notes, tasks = self._folder.notes(), context.todo_lines(self._todos)
            spec = self._loop.spec
            memories = self._folder.memories() if spec.ralph_tools else []
            briefing = prompting.compose(spec, self.hat, began, where, notes, tasks, memories)
            self.send(c.Prompt(briefing, "iteration"))
            for message in steers:
                self.steer(message)
            return
        self._take_todos(child.state.todos)
        if not child.in_turn and isinstance(history.last, AssistantItem):
            self.outcome = stream.Done(history.last.text)
        for message in steers:
            if message.id in child.state.delivered:
                self._delivered(message.id)
            else:
                self.steer(message)
        if not child.in_turn:  # Queued first, the steers are in its first request.
            self.send(c.Continue())

    def _take_todos(self, todos: tuple[Todo, ...]) -> None:
        if todos != self._todos:
            self._todos = todos
            self._session.record(e.TodosSet(todos))

    def _follow(self, event: ev.Event) -> None:
        session = self._session
        match event:
            case _ if not self._attended:
                pass
            case ev.Attached(_, snapshot):
                self._mirror = Mirror(self._child, snapshot.display_tail.total, snapshot.replay)
                session.emit(ev.TranscriptReplaced(snapshot.display_tail, snapshot.replay))
                self._show(self._mirror)
                self.digest = snapshot.conversation
                if self._mid_turn and not snapshot.streaming:  # It ended before anyone listened.
                    self.outcome = self._child.outcome
            case ev.ConversationChanged(digest):
                self.digest = digest
                if digest.messages:  # Before its prompt, it may not have been given the list.
                    self._take_todos(digest.todos)
            case ev.Stream(stream.Done() | stream.Failed() as outcome):
                self.outcome = self.outcome or outcome
            case ev.Stream(payload) if self._mirror and not isinstance(payload, stream.UsageReport):
                self._mirror.follow(payload)
                session.emit(event)
                if isinstance(payload, stream.SteeringDelivered):
                    self._delivered(payload.message_id)
                elif isinstance(payload, stream.ToolResultReady) and self._look_at_folder():
                    self.send(c.SetTodos(with_tasks(self._todos, self._tasks), told=True))
            case ev.Refusal(command="prompt" | "continue", reason=reason):
                self.outcome = stream.Failed(reason)
            case ev.SystemNotice(text, "warning"):
                session.jobs.warn_once(text)
            case _ if isinstance(event, (ev.SystemNotice, *_PASSED_ON)):
                session.emit(event)

    def _delivered(self, message_id: str) -> None:
        """From now on that steer only waits for the next prompt, out of the queue's sight."""
        if (message := self._loop.guidance.get(message_id)) and message.kind == "steer":
            kept = replace(message, kind="follow_up", synthetic="steer")
            self._session.record(e.LoopGuided(kept))
