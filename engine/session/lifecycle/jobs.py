"""Connects a session to its jobs and shells, and takes up those that came with it."""

from functools import partial

from engine.session.history import job_news
from engine.session.session import Session
from engine.session.turn import outside
from engine.text import one_line
from engine.tools.jobs.job import Job
from engine.tools.jobs.parcel import Parcel


def connect(session: Session) -> None:
    table = session.project.tools.jobs
    table.on_change = partial(session.jobs.report, partial(_changed, session))
    table.on_end = partial(session.jobs.report, partial(outside.deliver, session, job_news.SOURCE))


def take_up(session: Session, parcel: Parcel | None) -> None:
    if parcel and parcel.jobs:
        tools = session.project.tools
        tools.unpack_jobs(parcel)
        job_news.note_arrivals(session)


def say_what_goes_on(session: Session) -> None:
    table = session.project.tools.jobs
    if running := [one_line(table.title(job), 40) for job in table.all() if job.running]:
        session.notice(f"Still running, in /jobs: {' · '.join(running)}")


def _changed(session: Session, job: Job) -> None:
    job_news.note_change(session, job)
    # The model hears of these only with its next request.
    if not (job.running or job.end_told or job.stopped_by in ("model", "user", "closing")):
        session.notice(session.project.tools.jobs.end_of(job))
