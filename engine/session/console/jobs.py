"""`/jobs`: background commands and shells."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from engine.protocol.views import CommandResult, JobRow, Report
from engine.session.session import Session
from engine.session.step import Refused
from engine.text import duration, one_line, status_in_words
from engine.tools.jobs.job import Job

_USAGE = "/jobs N shows one, /jobs stop N stops it, /jobs keep N lets it outlive Tiller."
_COLUMNS = ("Job", "State", "Time", "Ports", "Command")
_SHOWN_LINES = 500


def jobs(session: Session, arg: str) -> CommandResult | Callable[[], Awaitable[CommandResult]]:
    table = session.project.tools.jobs
    match arg.lower().split():
        case [] if table.all():
            return partial(_listing, session)
        case []:
            return CommandResult("notice", "There are no jobs.")
        case ["stop", "all"]:
            for job in (active := [job for job in table.all() if job.state == "active"]):
                table.stop(job.number)
            said = "The jobs are being stopped." if active else "No job is active."
            return CommandResult("notice", said)
        case ["stop", number]:
            ended = any(str(job.number) == number and not job.running for job in table.all())
            table.stop(number)
            how = "has already ended" if ended else "is being stopped"
            return CommandResult("notice", f"Job {number} {how}.")
        case ["keep", number]:
            said = f"Job {number} will go on, writing to {table.keep(number)}."
            if any(str(job.number) == number and _is_offline(job) for job in table.all()):
                said += " Its ports are in the sandbox, and close with the session: see /detach."
            return CommandResult("notice", said)
        case [number] | ["show", number]:
            output = table.output(number) or "No output yet."
            return CommandResult.of(Report(f"Job {number}", output=output))
    raise Refused("Use /jobs, /jobs N, /jobs stop N, /jobs stop all or /jobs keep N.")


async def rows(session: Session, output_of: int | None = None) -> list[JobRow]:
    """For a job."""
    from engine.tools.sandbox.listeners import ports_of

    tools, found = session.project.tools, []
    for job, row in list(zip(tools.jobs.all(), tools.jobs.rows(), strict=True)):
        pids = await asyncio.to_thread(job.child.members) if job.running else []
        ports = await asyncio.to_thread(ports_of, pids)
        outside = map(tools.sandbox.port_outside, ports) if _is_offline(job) else ports
        lines = job.output().splitlines()[-_SHOWN_LINES:] if row.id == output_of else []
        found.append(replace(row, ports=tuple(outside), output="\n".join(lines)))
    return found


def _is_offline(job: Job) -> bool:
    return bool(job.grant and not job.grant.network)


async def _listing(session: Session) -> CommandResult:
    cells = [
        (
            str(r.id),
            status_in_words(r.state),
            duration(r.seconds),
            ", ".join(map(str, r.ports)),
            one_line(r.command),
        )
        for r in await rows(session)
    ]
    return CommandResult.of(Report(rows=cells, columns=_COLUMNS, hint=_USAGE))
