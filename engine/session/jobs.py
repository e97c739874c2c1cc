"""Slow work runs beside the actor and reports back through its mailbox."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import TypeVar

from msgspec import Struct, field

from engine.protocol.events import Event
from engine.session.clients import Audience
from engine.session.trace import Trace

T = TypeVar("T")
Work = Callable[[], object]  # one step of the actor; it awaits the result if there is one


class Desk(Struct):
    """The actor's mailbox, and what the current step holds back until its entries are durable."""

    mailbox: asyncio.Queue[Work] = field(default_factory=asyncio.Queue)
    events: list[Event] = field(default_factory=list)
    effects: list[Callable[[], None]] = field(default_factory=list)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    private: list[tuple[int, Event]] = field(default_factory=list)  # each for one client
    unheard: list[Event] = field(default_factory=list)  # for the next client that attaches
    cancels_due: int = 0  # in the mailbox
    audience: Audience = field(default_factory=Audience)
    trace: Trace = field(default_factory=Trace)
    waiters: "set[Jobs]" = field(default_factory=set)  # of other actors

    def wake_after_next_step(self, waiter: "Jobs") -> None:
        """For another actor that waits on this one: it takes a step then, and so looks again."""

        def wake() -> None:
            self.waiters.discard(waiter)
            waiter.report(lambda _: None, None)

        if waiter not in self.waiters:
            self.waiters.add(waiter)
            self.effects.append(wake)

    def spawn(self, work: Coroutine[object, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def stop_tasks(self, timeout: float) -> None:
        for task in self.tasks:
            if not task.cancelling():
                task.cancel()
        if self.tasks:
            await asyncio.wait(self.tasks, timeout=timeout)


class Jobs:
    """Jobs that end together, such as those of one turn."""

    def __init__(self, desk: Desk, on_error: Callable[[Exception], None]) -> None:
        self._desk, self._on_error = desk, on_error
        self._tasks: set[asyncio.Task[None]] = set()
        self._interrupted = self._closed = False

    def start(
        self,
        work: Callable[[], Awaitable[T]],
        then: Callable[[T], object] | None = None,
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        """`work` begins once this step is durable. `then` or `failed` runs as a later step."""

        async def run() -> None:
            try:
                result = await work()
            except Exception as error:
                self.report(failed or self._on_error, error)
            else:
                if then:
                    self.report(then, result)

        def begin() -> None:
            if not self._interrupted:
                self._tasks.add(task := self._desk.spawn(run()))
                task.add_done_callback(self._tasks.discard)

        self._desk.effects.append(begin)

    def report(self, handler: Callable[[T], object], value: T) -> None:
        """Hand a value to the actor, which drops it if these jobs have been closed by then."""
        self._desk.mailbox.put_nowait(lambda: None if self._closed else handler(value))

    async def ask(self, handler: Callable[[], T]) -> T:
        """For a job: have the actor call `handler`, unless the job is cancelled first."""
        answer = asyncio.Future[T]()

        def step(_: None) -> None:
            if not answer.cancelled():
                try:
                    answer.set_result(handler())
                except Exception as error:
                    answer.set_exception(error)

        self.report(step, None)
        return await answer

    def interrupt(self) -> None:
        """Stop the work at once. What it has reported already still counts."""
        if not self._interrupted:
            self._interrupted = True
            for task in self._tasks:
                task.cancel()

    def close(self) -> None:
        self.interrupt()
        self._closed = True
