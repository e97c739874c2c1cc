"""`/jobs`: background commands and shells."""

from engine.protocol.views import CommandResult
from engine.session.session import Session
from engine.session.step import Refused
from engine.text import duration, literal

_USAGE = "`/jobs N` shows one, `/jobs stop N` stops it, `/jobs keep N` lets it outlive Tiller."


def jobs(session: Session, arg: str) -> CommandResult:
    table = session.project.tools.jobs
    match arg.lower().split():
        case [] if rows := table.rows():
            lines = [
                f"| {r.id} | {r.state} | {duration(r.seconds)} | {literal(r.command)} |"
                for r in rows
            ]
            head = ["| Job | State | Time | Command |", "|---|---|--:|---|"]
            return CommandResult("output", "\n".join([*head, *lines, "", _USAGE]))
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
            lines = (table.output(number) or "No output yet.").split("\n")
            code = (f"    {line}" for line in lines)
            return CommandResult("output", "\n".join([f"Job {literal(number)}", "", *code]))
    raise Refused("Use /jobs, /jobs N, /jobs stop N or /jobs keep N.")
