"""Slow work runs beside the actor and reports back through its mailbox."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import TypeVar

from engine.protocol.events import Event
from engine.session.clients import Client
from engine.session.trace import Trace

T = TypeVar("T")
Work = Callable[[], object]  # one step of the actor; it awaits the result if there is one


@dataclass
class Desk:
    """The actor's mailbox, and what the current step holds back until its entries are durable."""

    mailbox: asyncio.Queue[Work] = field(default_factory=asyncio.Queue)
    events: list[Event] = field(default_factory=list)
    effects: list[Callable[[], None]] = field(default_factory=list)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    clients: dict[int, Client] = field(default_factory=dict)
    trace: Trace = field(default_factory=Trace)

    def spawn(self, work: Coroutine[object, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task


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

    def interrupt(self) -> None:
        """Stop the work at once. What it has reported already still counts."""
        if not self._interrupted:
            self._interrupted = True
            for task in self._tasks:
                task.cancel()

    def close(self) -> None:
        self.interrupt()
        self._closed = True
