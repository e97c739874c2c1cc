"""`!command`: the user's own shell command."""

from functools import partial

from engine.faults import explain
from engine.log.files import new_id
from engine.protocol.commands import RunShell
from engine.protocol.entries import Noted, UserShellSet
from engine.protocol.items import ToolResult, ToolUseBlock, UserItem
from engine.protocol.stream import ToolResultDelta, ToolResultReady, ToolUse
from engine.session.parts.running import UserCommand
from engine.session.session import Session
from engine.session.step import JobGroup, Refused
from engine.session.turn import pipeline
from engine.session.turn.messages import append_aside
from engine.tools.verdicts import RunOptions


def run_shell(session: Session, command: RunShell) -> None:
    if session.running.command:
        raise Refused("Your last command is still running. Wait for it, or cancel it first.")
    if not (line := command.command.strip()):
        raise Refused("Put a command after the `!`.")
    session.record(UserShellSet(line))
    jobs = JobGroup(
        session.step, lambda error: _finish(session, running, explain(error), failed=True)
    )
    session.running.begin_command(running := UserCommand(new_id(), line, command.private, jobs))

    def show(text: str) -> None:
        running.output.add([delta := ToolResultDelta(running.id, text)])
        session.stream(delta)

    settings, report = session.settings, partial(jobs.report, show)
    options = RunOptions(
        settings, report, approved=True, by_user=True, own_shell=True, private=command.private
    )
    call = ToolUseBlock(running.id, "bash", {"command": line, "timeout": settings.bash_max_timeout})
    session.stream(ToolUse(running.id, "bash", {"command": line}))
    jobs.start(
        pipeline.prepare(session, call, options),
        lambda ran: _finish(session, running, ran.result.content, failed=ran.result.is_error),
    )


def send_to_background(session: Session) -> None:
    if not session.project.tools.jobs.send_to_background():
        raise Refused("No shell command is running.")


def cancel_shell(session: Session) -> None:
    if running := session.running.command:
        so_far = running.output.outputs.get(running.id, "")
        _finish(session, running, f"{so_far}\n[Cancelled]".lstrip(), failed=True)


def _finish(session: Session, running: UserCommand, output: str, *, failed: bool) -> None:
    session.running.end_command()
    session.stream(ToolResultReady(ToolResult(running.id, output, failed)))
    if running.private:
        session.record(Noted(f"$ {running.command}", output, private=True))
    else:
        text, lines = f"$ {running.command}\n{output}", running.command.count("\n") + 1
        append_aside(session, UserItem(text, "shell", command_lines=lines))
    session.record(UserShellSet())
