"""Keeping the model's idea of the jobs true.

The log names those that it takes to be running. So it hears of an end that nobody was there to
report, such as a kill's, and of jobs that came along from another session.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from engine.log.store import LogUnwritable
from engine.protocol.entries import ItemAdded, JobsKnown, KnownJob
from engine.protocol.items import UserItem
from engine.session.history import context
from engine.session.session import Session
from engine.tools.jobs.job import Job
from engine.tools.jobs.table import Jobs

SOURCE = "job"
_MOST_SPEAKERS = 3


def _identity(job: Job) -> tuple[int, int]:
    return job.number, int(job.began * 1000)


def _known(session: Session) -> dict[tuple[int, int], KnownJob]:
    return {(each.id, each.began_at_ms): each for each in session.state.jobs}


def _as_known(job: Job, table: Jobs) -> KnownJob:
    kept_in = str(job.kept_in.path) if job.kept_in else None
    return KnownJob(*_identity(job), table.title(job), kept_in)


def _record(session: Session, known: Iterable[KnownJob]) -> None:
    if (jobs := tuple(known)) != session.state.jobs and not session.log.read_only:
        session.record(JobsKnown(jobs))


def note_arrivals(session: Session) -> None:
    for job in session.project.tools.jobs.public():
        job.introduced = _identity(job) in _known(session)
    if not session.log.on_disk:  # `--continue` must find the jobs before a word has been said.
        with suppress(LogUnwritable):  # The first message will say so.
            session.log.append(JobsKnown(), lazily=True)
            session.log.materialise()


def note_change(session: Session, job: Job) -> None:
    """It has begun, been kept, or ended."""
    known = _known(session)
    if job.end_told:
        known.pop(_identity(job), None)
    elif job.introduced and not job.private:
        known[_identity(job)] = _as_known(job, session.project.tools.jobs)
    _record(session, known.values())


def tell(session: Session) -> None:
    """Before each request."""
    news = [] if session.parent else list(_comings_and_goings(session))
    _say(session, [*news, *_errors(session)])


def tell_late_errors(session: Session) -> bool:
    """At the end of a turn that changed files. True if there are any: it must go on."""
    if session.parent or not session.project.tools.jobs.take_edited():
        return False
    return _say(session, _errors(session))


def _say(session: Session, news: list[str]) -> bool:
    if news:
        item = UserItem.from_outside(SOURCE, "\n".join(news), "system_reminder")
        session.record(ItemAdded(item))
    return bool(news)


def _comings_and_goings(session: Session) -> Iterator[str]:
    table, known = session.project.tools.jobs, _known(session)
    jobs = {_identity(job): job for job in table.public()}
    for gone in (each for identity, each in known.items() if identity not in jobs):
        if gone.kept_in:
            yield (
                f"Job {gone.id} is no longer this session's, but the user kept it, so it may "
                f"still run: {gone.command}\nIts output goes to {gone.kept_in}."
            )
        else:
            yield (
                f"Job {gone.id} is gone. It was stopped when Tiller ended, unless it followed the "
                f"user to another session: {gone.command}"
            )
    for identity, job in jobs.items():
        if not (job.running or job.end_told):
            yield table.tell_end(job)
        elif job.running and identity not in known:
            job.introduced = True
            yield f"Job {job.number} is running already (shell_send reads it): {table.title(job)}"
    _record(session, (_as_known(job, table) for job in jobs.values() if job.running))


def _errors(session: Session) -> list[str]:
    if session.parent and not context.may_use(session, "edit"):  # They are not its to mend.
        return []
    table, news = session.project.tools.jobs, list[str]()
    for job in table.public():
        if job.running and len(news) < _MOST_SPEAKERS and (errors := job.new_errors()):
            news.append(f"Job {job.number} reports new errors: {table.title(job)}\n{errors}")
    return news
