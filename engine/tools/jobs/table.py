"""A session's jobs and shells."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from msgspec import Struct

from engine.errors import TillerError
from engine.masking import Masker
from engine.tools.jobs.job import Job, Shell
from engine.tools.output import bounded

IDLE_SECONDS = 600.0
_MOST_SHELLS = 5
_MOST_JOBS = 20
_ENDED_ROWS = 20
_REPORTED_CHARS = 2000
_COMMAND_BYTES = 300


class JobRow(Struct, frozen=True):
    id: int
    command: str
    state: str  # active, kept, stopped or exited(N)
    seconds: float


class Jobs:
    def __init__(self, masker: Masker, session_id: str) -> None:
        self.on_end: Callable[[str], None] = lambda _: None
        self._masker, self._session_id = masker, session_id
        self._jobs: dict[int, Job] = {}
        self._numbers = count(1)
        self._foreground: list[asyncio.Future[None]] = []
        self._stopping: set[asyncio.Task[None]] = set()
        self._idle_timers: dict[int, asyncio.TimerHandle] = {}

    @property
    def running(self) -> int:
        return sum(job.running for job in self._jobs.values())

    def rows(self) -> list[JobRow]:
        return [
            JobRow(number, self._masker.mask(job.command), job.state, job.seconds)
            for number, job in self._jobs.items()
        ]

    def output(self, id: int | str) -> str:
        return self._find(id, self._jobs).output()

    def stop(self, id: int | str) -> asyncio.Task[None]:
        """Begins at once. Await the task to know that every process is gone."""
        job = self._find(id, self._jobs)
        job.stopped = job.stopped or job.running
        task = asyncio.create_task(job.stop())
        self._stopping.add(task)
        task.add_done_callback(self._stopping.discard)
        return task

    def keep(self, id: int | str) -> str:
        """Let a job outlive Tiller. Gives the file that its output now goes to."""
        job = self._find(id, self._jobs)
        if not job.running:
            raise TillerError(f"Job {id} has already ended.")
        job.keep(self._session_id)
        return str(job.file)

    def get(self, id: int | str) -> Job:
        """One of those that the model may know of."""
        return self._find(id, {n: job for n, job in self._jobs.copy().items() if not job.private})

    def _find(self, id: int | str, jobs: dict[int, Job]) -> Job:
        known = {str(number): job for number, job in jobs.items()}
        if str(id) not in known:
            others = f"There are: {', '.join(known)}." if known else "None has been started."
            raise TillerError(f"There is no job or shell {id}. {others}")
        return known[str(id)]

    def check_room(self, kind: type[Job]) -> None:
        most, name = (_MOST_SHELLS, "shells") if kind is Shell else (_MOST_JOBS, "jobs")
        live = [str(n) for n, job in self._jobs.items() if type(job) is kind and job.running]
        if len(live) >= most:
            raise TillerError(
                f"At most {most} {name} can run. End one with shell_end: {', '.join(live)}."
            )

    def add(self, job: Job) -> int:
        ended = [number for number, other in self._jobs.items() if not other.running]
        for number in ended[:-_ENDED_ROWS]:
            del self._jobs[number]
        number = next(self._numbers)
        self._jobs[number] = job
        job.child.ended.add_done_callback(lambda _: self._ended(number, job))
        if isinstance(job, Shell):
            self._reap_when_idle(number, job)
        return number

    @contextmanager
    def foreground(self) -> Iterator[asyncio.Future[None]]:
        """For a running command: the future ends when the user sends it to the background."""
        leave: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._foreground.append(leave)
        try:
            yield leave
        finally:
            self._foreground.remove(leave)

    def send_to_background(self) -> bool:
        waiting = [leave for leave in self._foreground if not leave.done()]
        for leave in waiting:
            leave.set_result(None)
        return bool(waiting)

    async def close_shells(self) -> None:
        shells = [number for number, job in self._jobs.items() if isinstance(job, Shell)]
        await asyncio.gather(*map(self.stop, shells))

    async def aclose(self) -> None:
        """The processes of the other jobs are the reaper's to stop."""
        for job in self._jobs.values():
            job.stopped = job.stopped or job.running
        await self.close_shells()
        await asyncio.gather(*self._stopping)
        while self._idle_timers:
            self._idle_timers.popitem()[1].cancel()

    def _reap_when_idle(self, number: int, shell: Shell) -> None:
        left = shell.scrollback.last_used + IDLE_SECONDS - time.monotonic()
        if left <= 0:
            self.stop(number)
        else:
            loop = asyncio.get_running_loop()
            self._idle_timers[number] = loop.call_later(left, self._reap_when_idle, number, shell)

    def _ended(self, number: int, job: Job) -> None:
        if timer := self._idle_timers.pop(number, None):
            timer.cancel()
        if job.state == "stopped" or job.private:
            return
        if isinstance(job, Shell):
            self.stop(number)  # what it left behind
            return
        command = bounded(self._masker.mask(job.command), _COMMAND_BYTES)
        tail = job.output()[-_REPORTED_CHARS:].strip("\n") or "(no output)"
        self.on_end(f"Job {number} ended, {job.state}: {command}\nIts last output:\n{tail}")
