"""A session's jobs and shells."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.errors import TillerError
from engine.masking import Masker
from engine.process.tasks import track
from engine.protocol.items import LAST_OUTPUT
from engine.protocol.views import JobRow
from engine.text import duration, one_line
from engine.tools.jobs.job import Job, Shell, Stopper

IDLE_SECONDS = 600.0
_MOST_SHELLS = 5
_MOST_JOBS = 20
_ENDED_ROWS = 20
_REPORTED_CHARS = 2000
_TITLE_CHARS = 120


class Jobs:
    def __init__(self, masker: Masker, session_id: str) -> None:
        self.on_change: Callable[[Job], None] = lambda _: None  # it began, was kept, or ended
        self.on_end: Callable[[str], None] = lambda _: None  # news that is worth a turn
        self.unsettled = False  # files have changed, and jobs have had no time to react
        self._edited = False
        self._masker, self._session_id = masker, session_id
        self._jobs: dict[int, Job] = {}
        self._last_number = 0
        self._foreground: list[asyncio.Future[None]] = []
        self._stopping: set[asyncio.Task[None]] = set()
        self._watches: dict[int, asyncio.Task[None]] = {}

    @property
    def running(self) -> int:
        return sum(job.running for job in self._jobs.values())

    @property
    def needs_tiller(self) -> bool:
        """Whether closing the session would stop any."""
        return any(job.state == "active" for job in self._jobs.values())

    def all(self) -> list[Job]:
        return list(self._jobs.values())

    def public(self) -> list[Job]:
        """Those that the model may know of."""
        return [job for job in self.all() if not job.private]

    def title(self, job: Job) -> str:
        return one_line(self._masker.mask(job.command), _TITLE_CHARS)

    def rows(self) -> list[JobRow]:
        return [
            JobRow(job.number, self._masker.mask(job.command), job.state, job.seconds)
            for job in self.all()
        ]

    def output(self, id: int | str) -> str:
        return self._find(id, self._jobs).output()

    def stop(self, id: int | str, by: Stopper = "user") -> asyncio.Task[None]:
        """Begins at once. Await the task to know that every process is gone."""
        if (job := self._find(id, self._jobs)).running:
            job.stopped_by, job.end_told = by, by == "model"
            self.on_change(job)
        return track(self._stopping, job.stop())

    def keep(self, id: int | str) -> str:
        """Let a job outlive Tiller. Gives the file that its output now goes to."""
        job = self._find(id, self._jobs)
        if not job.running:
            raise TillerError(f"Job {id} has already ended.")
        file = job.keep(self._session_id)
        self.on_change(job)
        return str(file)

    def get(self, id: int | str) -> Job:
        """One of those that the model may know of."""
        return self._find(id, {n: job for n, job in self._jobs.copy().items() if not job.private})

    def _find(self, id: int | str, jobs: dict[int, Job]) -> Job:
        known = {str(number): job for number, job in jobs.items()}
        if str(id) not in known:
            others = f"There are: {', '.join(known)}." if known else "None has been started."
            raise TillerError(f"There is no job or shell {id}. {others}")
        return known[str(id)]

    def has_room(self, kind: type[Job] = Job) -> bool:
        return len(self._live(kind)) < (_MOST_SHELLS if kind is Shell else _MOST_JOBS)

    def check_room(self, kind: type[Job]) -> None:
        if not self.has_room(kind):
            most = f"{_MOST_SHELLS} shells" if kind is Shell else f"{_MOST_JOBS} jobs"
            live = ", ".join(self._live(kind))
            raise TillerError(f"At most {most} can run. End one with shell_end: {live}.")

    def _live(self, kind: type[Job]) -> list[str]:
        return [str(job.number) for job in self.all() if type(job) is kind and job.running]

    def add(self, job: Job, number: int = 0) -> int:
        """It has a `number` if it comes from another session."""
        for old in [each for each in self.all() if not each.running][:-_ENDED_ROWS]:
            del self._jobs[old.number]
        job.number = number or self._last_number + 1
        self._last_number = max(self._last_number, job.number)
        self._jobs[job.number] = job
        self._watches[job.number] = asyncio.create_task(self._watch(job))
        self.on_change(job)
        return job.number

    def give_up(self) -> list[Job]:
        """Those that can go on in another session, which must take them up.

        One to which git's settings are open cannot: only this session can check what it did.
        """
        leaving = [j for j in self.all() if j.running and not (j.grant and j.grant.for_git)]
        for job in leaving:
            del self._jobs[job.number]
            self._watches.pop(job.number).cancel()
        return leaving

    @property
    def may_react(self) -> bool:
        return bool(self._listeners())

    def files_changed(self, paths: Iterable[Path]) -> None:
        if set(paths) - {job.log.path for job in self.all() if job.log}:
            self.unsettled = self._edited = self.may_react
            for job in self.public():
                job.errors.files_changed()

    def take_edited(self) -> bool:
        """Whether files have changed under a running job, since this was last asked."""
        edited, self._edited = self._edited, False
        return edited

    async def settle(self) -> None:
        """Give servers and watchers a moment to say what they make of the changed files."""
        self.unsettled = False
        await asyncio.gather(*(job.react() for job in self._listeners()))

    def _listeners(self) -> list[Job]:
        waiting = (job for job in self.public() if job.running)
        return [job for job in waiting if not (isinstance(job, Shell) and job.at_own_prompt)]

    def end_of(self, job: Job) -> str:
        how = {
            None: "ended" if job.state == "ended" else f"ended, {job.state}",
            "user": "was stopped by the user",
            "idleness": f"was closed after {duration(IDLE_SECONDS)} idle at its prompt",
        }.get(job.stopped_by, "was stopped")
        kind = "Shell" if isinstance(job, Shell) else "Job"
        return f"{kind} {job.number} {how}: {self.title(job)}"

    def tell_end(self, job: Job) -> str:
        """For the model, which must then get it."""
        job.end_told = True
        if job.stopped_by:
            return self.end_of(job)
        tail = job.output()[-_REPORTED_CHARS:].strip("\n") or "(no output)"
        return f"{self.end_of(job)}\n{LAST_OUTPUT}\n{tail}"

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
        shells = [job for job in self.all() if isinstance(job, Shell)]
        await asyncio.gather(*(self.stop(shell.number, "closing") for shell in shells))

    async def aclose(self) -> None:
        """The processes of the other jobs are the reaper's to stop."""
        for job in self.all():
            if job.running:
                job.stopped_by = "closing"
        while self._watches:
            self._watches.popitem()[1].cancel()
        await self.close_shells()
        await asyncio.gather(*self._stopping)

    async def _watch(self, job: Job) -> None:
        if isinstance(job, Shell):
            await self._close_when_idle(job)
        await job.run_out()
        del self._watches[job.number]
        if job.stopped_by:
            return
        if isinstance(job, Shell):
            track(self._stopping, job.stop())  # what it left behind
        if job.wakes and job.introduced and not job.private:
            self.on_end(self.tell_end(job))
        self.on_change(job)

    async def _close_when_idle(self, shell: Shell) -> None:
        """Silence is not idleness: only a bash at its prompt, with nothing running, is closed."""
        ended, seconds = shell.child.ended, IDLE_SECONDS
        while shell.plain and not (await asyncio.wait([ended], timeout=seconds))[0]:
            alone = len(await asyncio.to_thread(shell.child.members)) <= 1
            seconds = shell.scrollback.last_used + IDLE_SECONDS - time.monotonic()
            if seconds <= 0:
                seconds = IDLE_SECONDS
                if alone and shell.at_own_prompt:
                    self.stop(shell.number, "idleness")
