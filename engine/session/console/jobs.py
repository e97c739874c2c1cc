"""`/jobs`: background commands and shells."""

from engine.protocol.views import CommandResult
from engine.session.console.reports import literal
from engine.session.session import Refused, Session


def jobs(session: Session, arg: str) -> CommandResult:
    table = session.workspace.tools.jobs
    match arg.lower().split():
        case [] if rows := table.rows():
            lines = [
                f"| {r.id} | {r.state} | {r.seconds:.0f} s | {literal(r.command)} |" for r in rows
            ]
            usage = "Show one with `/jobs N`; `/jobs stop N`; `/jobs keep N` outlives Tiller."
            head = ["| Job | State | Time | Command |", "|---|---|--:|---|"]
            return CommandResult("output", "\n".join([*head, *lines, "", usage]))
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
            return CommandResult("output", "\n".join(f"    {line}" for line in lines))
    raise Refused("Use /jobs, /jobs N, /jobs stop N or /jobs keep N.")
