"""The actor's mailbox, what a step holds back until it is durable, and the jobs that it starts."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from engine.errors import TillerError
from engine.faults import explain
from engine.process.tasks import track
from engine.protocol import events as ev
from engine.protocol.stream import StreamPayload
from engine.session.audience import Audience
from engine.session.trace import Trace

T = TypeVar("T")
Work = Callable[[], object]
Handling = Coroutine[Any, Any, T]  # a handler under way. It awaits nothing but `Elsewhere`.


class Refused(TillerError):
    """A command cannot be carried out, and has changed nothing."""


@dataclass
class Elsewhere(Generic[T]):
    """Awaiting this ends the step. `work` runs as a job, and the handler goes on in a later step.

    Later commands wait for it. A cancel calls `on_cancel`; with "refuse" it stops the work, as an
    end does too, and the handler gets `Refused`.
    """

    work: Callable[[], Awaitable[T]]
    on_cancel: Callable[[], object] | Literal["refuse"] | None = None
    may_take_minutes: bool = False  # then the user can look around and type meanwhile

    def __await__(self) -> Generator[Any, Any, T]:
        result: T = yield self
        return result


def in_thread(work: Callable[[], T]) -> Elsewhere[T]:
    return Elsewhere(lambda: asyncio.to_thread(work))


class Step:
    """One for each actor. It outlasts the sessions that the actor opens in turn."""

    def __init__(self) -> None:
        self.mailbox = asyncio.Queue[Work]()
        self.audience, self.trace = Audience(), Trace()
        self.events: list[ev.Event] = []
        self._private: list[tuple[int, ev.Event]] = []
        self._effects: list[Work] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._partings: set[asyncio.Task[None]] = set()

    def emit(self, event: ev.Event) -> None:
        self.events.append(event)

    def emit_all(self, events: Iterable[ev.Event]) -> None:
        self.events += events

    def tell(self, client: int, event: ev.Event) -> None:
        self._private.append((client, event))

    def stream(self, payload: StreamPayload) -> None:
        self.emit(ev.Stream(payload))

    def notice(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        self.emit(ev.SystemNotice(text, level))

    def once_durable(self, effect: Work) -> None:
        self._effects.append(effect)

    def take(self) -> tuple[list[ev.Event], list[tuple[int, ev.Event]], list[Work]]:
        """All that was held back: events for everyone, those for one client, and effects."""
        held = self.events, self._private, self._effects
        self.events, self._private, self._effects = [], [], []
        return held

    def spawn(self, work: Coroutine[object, None, None]) -> asyncio.Task[None]:
        return track(self._tasks, work)

    def part(self, work: Coroutine[object, None, None]) -> None:
        """Closing down a session that has been left. Only `parted` waits for that."""
        track(self._partings, work)

    async def parted(self) -> None:
        await asyncio.gather(*self._partings, return_exceptions=True)

    async def stop_tasks(self, timeout: float) -> None:
        tasks = self._tasks | self._partings
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=timeout)


class JobGroup:
    """Slow work that runs beside the actor and ends together, such as a turn's."""

    def __init__(self, step: Step, on_error: Callable[[Exception], None] | None = None) -> None:
        self.step = step
        self._on_error = on_error or (lambda error: step.notice(explain(error), "error"))
        self._tasks: set[asyncio.Task[None]] = set()
        self._warned: set[str] = set()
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
                self._tasks.add(task := self.step.spawn(run()))
                task.add_done_callback(self._tasks.discard)

        self.step.once_durable(begin)

    def report(self, handler: Callable[[T], object], value: T) -> None:
        """Hand a value to the actor, which drops it if this group has been closed by then."""
        self.step.mailbox.put_nowait(lambda: None if self._closed else handler(value))

    async def ask(self, handler: Callable[[], T]) -> T:
        """For a job: have the actor call `handler`. Returns once that step is durable."""
        answer = asyncio.Future[T]()

        def step(_: None) -> None:
            if not answer.cancelled():
                try:
                    result = handler()
                except Exception as error:
                    answer.set_exception(error)
                else:
                    self.step.once_durable(
                        lambda: None if answer.done() else answer.set_result(result)
                    )

        self.report(step, None)
        return await answer

    def warn_once(self, text: str, topic: str | None = None) -> None:
        if (topic or text) not in self._warned:
            self._warned.add(topic or text)
            self.step.notice(text, "warning")

    def warn_later(self, text: str) -> None:
        """For a job."""
        self.report(self.warn_once, text)

    def interrupt(self) -> None:
        """Stop the work at once. What it has reported already still counts."""
        if not self._interrupted:
            self._interrupted = True
            for task in self._tasks:
                task.cancel()

    def close(self) -> None:
        self.interrupt()
        self._closed = True
