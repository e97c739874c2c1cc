"""What a session has under way. Whether it is busy is answered here alone."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, Protocol, TypeVar

from msgspec import Struct, field

from engine.protocol.commands import Command
from engine.protocol.entries import AskRaised
from engine.protocol.items import Todo
from engine.protocol.settings import Settings
from engine.protocol.stream import Done, Failed, StreamPayload
from engine.protocol.views import Conversation, SubagentRow, TranscriptPage
from engine.providers.model import Model
from engine.session.parts.live import Live
from engine.session.parts.rounds import Rounds
from engine.session.step import JobGroup, Refused

T = TypeVar("T")
Work = Literal["loop", "turn", "summary", "rewind", "command", "children", "driver"]
_HOLD_THE_CONVERSATION = ("loop", "turn", "summary", "rewind")


class Turn(Struct):
    """From a prompt to the final reply. It keeps the model and settings that it began with."""

    jobs: JobGroup
    model: Model | None
    settings: Settings
    continues: bool = False  # the user has asked for an unfinished one to go on
    waiting: bool = False  # for the set-up, the model, a hook or a dialog
    equipped: bool = False  # its tool list is settled
    requests: int = 0
    replies: int = 0
    paused: bool = False  # the provider asked to be sent the history again
    cut: list[str] = field(default_factory=list)  # replies in a row that the output limit ended
    lead_in: str = ""  # what the last reply goes on from
    nudged: bool = False  # the last reply was empty
    has_called: bool = False
    extensions: int = 0
    summaries: list[int] = field(default_factory=list)  # `replies`, as each one began
    summary_failed: bool = False
    vetted: set[str] = field(default_factory=set)  # the items that hooks, or a look, have seen
    calls: set[str] = field(default_factory=set)  # under review or running
    approved: dict[str, AskRaised] = field(default_factory=dict)  # by call, until it starts
    rounds: Rounds = field(default_factory=Rounds)
    changes: dict[str, str] = field(default_factory=dict)  # each unchecked record, with its call
    checked: int | None = None  # `replies`, when language servers last looked
    halted: str | None = None  # why a hook ends it
    notes: list[str] = field(default_factory=list)  # from hooks, for the next request

    def take_changes(self) -> dict[str, str]:
        changes, self.changes = self.changes, {}
        return changes

    def halt(self, reason: str) -> None:
        self.halted = self.halted or reason

    def note(self, text: str) -> None:
        self.notes.append(text)

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return notes

    def until(self, then: Callable[[T], object]) -> Callable[[T], None]:
        """The turn waits until the function that this returns is called."""

        def go_on(value: T) -> None:
            self.waiting = False
            then(value)

        self.waiting = True
        return go_on

    def wait_for(self, work: Callable[[], Awaitable[T]], then: Callable[[T], object]) -> None:
        self.jobs.start(work, self.until(then))


class UserCommand(Struct):
    """A `!command` that is running."""

    id: str
    command: str
    private: bool
    jobs: JobGroup
    output: Live = field(default_factory=Live)


class Driver(Protocol):
    """Proposes turns: a plugin, or the loop."""

    name: str
    runs_detached: bool

    def takes(self, command: Command) -> bool:
        """True if it has dealt with the command, in place of the session."""

    def session_is_free(self) -> None:
        """No turn runs and nothing is queued. While there is a driver, `idle` is not published."""

    def revoke(self, reason: str) -> None: ...


class StandIn(Protocol):
    """Another session's transcript, which clients see in place of this one's."""

    def page(self, items: int, before: int | None) -> TranscriptPage: ...

    def in_flight(self) -> tuple[StreamPayload, ...]: ...


class RunningLoop(Driver, Protocol):
    """A driver whose turns are those of child sessions."""

    mirror: StandIn | None

    @property
    def digest(self) -> Conversation | None: ...

    @property
    def checking(self) -> str | None: ...

    def advance(self) -> None: ...

    def tell(self, source: str, text: str) -> None: ...


class RunningChild(Protocol):
    ended: asyncio.Event  # set once it has saved and ended

    def abort(self) -> None: ...


class Helpers(Protocol):
    """The session's subagents, running or not."""

    def rows(self) -> tuple[SubagentRow, ...]: ...

    def cancel_all(self) -> None: ...

    def progress_of(self, handle_id: str) -> tuple[tuple[StreamPayload, ...], int] | None:
        """What one that runs has in flight, and the length of its transcript."""


class Running:
    def __init__(self, todos: Sequence[Todo]) -> None:
        self.turn: Turn | None = None
        self.summary: JobGroup | None = None
        self.command: UserCommand | None = None
        self.driver: Driver | None = None
        self.loop: RunningLoop | None = None  # the driver, if that is a loop
        self.subagents: Helpers | None = None
        self.children: set[RunningChild] = set()
        self.leaving: Literal["handing over", "closing"] | None = None  # then nothing starts
        self.outcome: Done | Failed | None = None  # of the last turn
        self.todos_seen = todos  # as of its end
        self._rewinding = self._owes_idle = False
        self._repeat = 0
        self._preparing: set[asyncio.Future[Any]] = set()

    @property
    def now(self) -> list[Work]:
        """All that is under way, with what matters most to the user first."""
        works: dict[Work, object] = {
            "loop": self.loop,
            "summary": self.summary,
            "turn": self.turn,
            "rewind": self._rewinding,
            "command": self.command,
            "children": self.children,
            "driver": self.driver,
        }
        return [name for name, work in works.items() if work]

    @property
    def busy(self) -> bool:
        """Whether a new turn has to wait."""
        return any(work in _HOLD_THE_CONVERSATION for work in self.now)

    @property
    def between_steps(self) -> bool:
        """All that it has begun is in the log, so another process could go on from there."""
        in_step = self.turn and (self.turn.waiting or self.turn.calls)
        return not in_step and set(self.now) <= {"turn", "loop", "driver"}

    def require_free(self, action: str) -> None:
        if self.busy:
            what = "turn" if self.turn else self.now[0]
            advice = "Wait for it, or cancel it first."
            raise Refused(f"Cannot {action} during a {what}. {advice}", "busy")

    def wind_down(self) -> None:
        """Something has ended: the queue or `idle` is next, as soon as the session is free."""
        self._owes_idle = True

    def take_wind_down(self) -> bool:
        owed, self._owes_idle = self._owes_idle, False
        return owed

    def begin_turn(self, turn: Turn) -> None:
        self.turn = turn

    def end_turn(self, todos: Sequence[Todo], outcome: Done | Failed | None = None) -> None:
        if self.turn:
            self.turn.jobs.close()
        self.turn, self.todos_seen, self.outcome = None, todos, outcome or self.outcome
        self.wind_down()

    def begin_repeat(self, number: int) -> None:
        self._repeat = number

    def take_repeat(self) -> int:
        """The number of the repeat whose turn has just ended, or 0."""
        number, self._repeat = self._repeat, 0
        return number

    def note_todos(self, todos: Sequence[Todo]) -> None:
        self.todos_seen = todos

    def begin_summary(self, jobs: JobGroup) -> None:
        self.summary = jobs

    def end_summary(self) -> None:
        if self.summary:
            self.summary.close()
        self.summary = None
        self.wind_down()

    def begin_command(self, command: UserCommand) -> None:
        self.command = command

    def end_command(self) -> None:
        if self.command:
            self.command.jobs.close()
        self.command = None
        self.wind_down()

    @contextmanager
    def rewinding(self) -> Iterator[None]:
        self._rewinding = True
        try:
            yield
        finally:
            self._rewinding = False

    def drive(self, driver: Driver, loop: RunningLoop | None = None) -> None:
        self.driver, self.loop = driver, loop

    def revoke_driver(self, reason: str) -> None:
        if driver := self.driver:
            self.driver = self.loop = None
            self.wind_down()
            driver.revoke(reason)

    def employ(self, subagents: Helpers) -> None:
        self.subagents = subagents

    def add_child(self, child: RunningChild) -> None:
        self.children.add(child)

    def remove_child(self, child: RunningChild) -> None:
        self.children.discard(child)

    async def children_ended(self, timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                for child in list(self.children):
                    await child.ended.wait()

    def interrupt(self) -> None:
        """The part of a cancel that does not wait its turn in the mailbox."""
        for jobs in self._job_groups():
            jobs.interrupt()
        for task in self._preparing:
            task.cancel()

    async def unless_cancelled(self, work: Awaitable[T]) -> T:
        """For a job that prepares a message: a cancel stops it, though no turn has begun."""
        self._preparing.add(task := asyncio.ensure_future(work))
        try:
            await asyncio.wait([task])
        finally:
            self._preparing.discard(task)
            task.cancel()
        if task.cancelled():
            raise Refused("Stopped before anything was sent.")
        return task.result()

    def leave(self, how: Literal["handing over", "closing"]) -> None:
        self.leaving = how

    def abandon(self) -> None:
        """Stop everything, and write nothing."""
        for jobs in self._job_groups():
            jobs.close()
        for child in self.children:
            child.abort()
        self.turn = self.summary = self.command = self.driver = self.loop = None
        self.leaving = "closing"

    def _job_groups(self) -> list[JobGroup]:
        groups = (self.turn and self.turn.jobs, self.summary, self.command and self.command.jobs)
        return [each for each in groups if each]
