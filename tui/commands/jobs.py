"""Background jobs: looking at them, and deciding about them on the way out."""

from typing import Literal

from engine.protocol.queries import JobsQuery
from engine.protocol.views import JobRow
from tui.commands import wording
from tui.commands.frontend import Frontend, in_engine
from tui.commands.menus import Choice, Menu
from tui.plaintext import one_line

_LISTED = 6


def ports(row: JobRow) -> str:
    return f"port{'s' * (len(row.ports) > 1)} {', '.join(map(str, row.ports))}" if row.ports else ""


async def jobs(ui: Frontend, arg: str) -> None:
    rows = await ui.session.query(JobsQuery(), list[JobRow])
    if not arg and (left := ui.session.link.jobs_left_behind):
        commands = wording.facts(*(one_line(row.command, 40) for row in left))
        ui.say(f"Running in sessions that you left, which /sessions goes back to: {commands}")
        if not rows:
            return None
    match arg.lower().split():
        case [] if rows:
            return await ui.show_jobs(rows, None)
        case [number] | ["show", number] if number in [str(row.id) for row in rows]:
            return await ui.show_jobs(rows, int(number))
    await in_engine(ui, "jobs", arg)


async def ask_on_quitting(ui: Frontend) -> Literal["stop", "keep", "stay"]:
    """What is to become of the jobs that still run. With none, there is no question."""
    session, rows = ui.session, list[JobRow]()
    if session.conversation.jobs and session.role == "owner":
        rows = await session.query(JobsQuery(), list[JobRow])
    lines = [_line(row, ports(row)) for row in rows if row.state == "active"]
    lines += [_line(row, "another session") for row in session.link.jobs_left_behind]
    if not lines:
        return "stop"
    them = "it" if len(lines) == 1 else "them"
    choices = [
        Choice("stop", f"Stop {them} and quit"),
        Choice("keep", f"Keep {them} running and quit", "tiller attach comes back"),
        Choice("stay", "Stay"),
    ]
    title = f"{wording.plural(len(lines), 'job')} still running"
    more = [f"and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)
    picked = await ui.pick(Menu(title, choices, "\n".join([*lines[:_LISTED], *more])))
    if picked == "stop" and rows:  # The session itself may go on, in the host.
        await session.run("jobs", "stop all")
    return "stop" if picked == "stop" else "keep" if picked == "keep" else "stay"


def _line(row: JobRow, note: str) -> str:
    return wording.facts(one_line(row.command, 44), wording.duration(row.seconds), note)
