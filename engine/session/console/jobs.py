"""`/jobs`: background commands and shells."""

from engine.protocol.views import CommandResult, Report
from engine.session.session import Session
from engine.session.step import Refused
from engine.text import duration, one_line

_USAGE = "/jobs N shows one, /jobs stop N stops it, /jobs keep N lets it outlive Tiller."
_COLUMNS = ("Job", "State", "Time", "Command")


def jobs(session: Session, arg: str) -> CommandResult:
    table = session.project.tools.jobs
    match arg.lower().split():
        case [] if rows := table.rows():
            cells = [(str(r.id), r.state, duration(r.seconds), one_line(r.command)) for r in rows]
            return CommandResult.of(Report(rows=cells, columns=_COLUMNS, hint=_USAGE))
        case []:
            return CommandResult("notice", "There are no jobs.")
        case ["stop", number]:
            table.stop(number)
            return CommandResult("notice", f"Job {number} is being stopped.")
        case ["keep", number]:
            return CommandResult(
                "notice", f"Job {number} will go on, writing to {table.keep(number)}."
            )
        case [number] | ["show", number]:
            output = table.output(number) or "No output yet."
            return CommandResult.of(Report(f"Job {number}", output=output))
    raise Refused("Use /jobs, /jobs N, /jobs stop N or /jobs keep N.")
