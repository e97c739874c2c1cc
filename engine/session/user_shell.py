"""`!command`: the user's own shell command."""

from engine.faults import explain
from engine.log.files import new_id
from engine.protocol.commands import RunShell
from engine.protocol.entries import Noted, UserShellSet
from engine.protocol.items import ToolResult, UserItem
from engine.protocol.stream import ToolResultDelta, ToolResultReady, ToolUse
from engine.session.messages import append_aside
from engine.session.session import Refused, Session, UserCommand
from engine.tools.verdicts import RunOptions


def run_shell(session: Session, command: RunShell) -> None:
    if session.user_command:
        raise Refused("Your last command is still running. Wait for it, or cancel it first.")
    if not (line := command.command.strip()):
        raise Refused("Put a command after the `!`.")
    session.record(UserShellSet(line))
    jobs = session.new_jobs(lambda error: _finish(session, running, explain(error), failed=True))
    running = session.user_command = UserCommand(new_id(), line, command.private, jobs)

    def show(text: str) -> None:
        running.output.add([delta := ToolResultDelta(running.id, text)])
        session.stream(delta)

    options = RunOptions(
        session.state.settings, lambda text: jobs.report(show, text), private=command.private
    )
    session.stream(ToolUse(running.id, "bash", {"command": line}))
    jobs.start(
        lambda: session.workspace.tools.run_user_command(line, options),
        lambda result: _finish(session, running, result.content, failed=result.is_error),
    )


def send_to_background(session: Session) -> None:
    if not session.workspace.tools.send_to_background():
        raise Refused("No shell command is running.")


def cancel_shell(session: Session) -> None:
    if running := session.user_command:
        so_far = running.output.outputs.get(running.id, "")
        _finish(session, running, f"{so_far}\n[Cancelled]".lstrip(), failed=True)


def _finish(session: Session, running: UserCommand, output: str, *, failed: bool) -> None:
    running.jobs.close()
    session.user_command = None
    session.winding_down = session.winding_down or not session.busy
    session.stream(ToolResultReady(ToolResult(running.id, output, failed)))
    if running.private:
        session.record(Noted(f"$ {running.command}", output))
    else:
        append_aside(session, UserItem(f"$ {running.command}\n{output}", "shell"))
    session.record(UserShellSet())
