"""`shell_start`, `shell_send` and `shell_end`. The last two serve background jobs as well."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from engine.tools.builtin.bash import ENTER_FOLDER, check_command, folder_of, steps_into
from engine.tools.confining import confine
from engine.tools.jobs.job import PROMPT, Job, Shell
from engine.tools.jobs.scrollback import Scrollback
from engine.tools.needs import Confirm, Need, Reads, Runs, Unclear, Wider
from engine.tools.sandbox.telling import refusal
from engine.tools.tool import Arguments, Context, FolderName, Output, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions

_READ_SECONDS = 10
_FIRST_OUTPUT_SECONDS = 2
# No startup files, line editing or history expansion: a line means what it says.
_BASH = ("bash", "--noprofile", "--norc", "--noediting", "+H", "-i")
_BASH_VARIABLES = (f"PS1={PROMPT}", "PROMPT_COMMAND=", "HISTFILE=")
_HARMLESS_INPUT = ("", "\x03")
_WHOLE_LINES = r"[^\x00-\x08\x0b-\x1f\x7f]*(?<!\\)\n"
_CHANGES_SHELL = r"(?s)cd|source|\.|export|set|exec|declare|typeset|unset|read|.*=.*"
_Size = Annotated[int, Meta(ge=1, le=1000)]


class StartArguments(Arguments):
    command: str = ""
    working_directory: FolderName = "."
    env: dict[str, str] = {}  # noqa: RUF012  (msgspec copies it)
    rows: _Size = 24
    cols: _Size = 80


class SendArguments(Arguments):
    session_id: int
    input: str = ""
    timeout_ms: Annotated[int, Meta(ge=0)] = 0


class EndArguments(Arguments):
    session_id: int


class ShellStart(Tool[StartArguments]):
    name = "shell_start"
    description = "Start a command (default: bash) on a terminal, for REPLs and prompts."
    arguments = StartArguments
    runs_commands = starts_commands = True

    def parse(self, raw: dict[str, Any]) -> StartArguments:
        args = super().parse(raw)
        if bad := [name for name in args.env if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A)]:
            raise ToolError(f"{bad[0]!r} cannot be the name of a variable.")
        check_command(" ".join([args.command, args.working_directory, *_assignments(args)]))
        return args

    def needs(self, args: StartArguments, context: Context) -> Sequence[Need]:
        from engine.tools.shell.analysis import analyse
        from engine.tools.shell.commands import assignment_needs

        folder, assigns = folder_of(args.working_directory, context), _assignments(args)
        needs: list[Need] = [Reads(folder)]
        needs += [need for text in assigns for need in assignment_needs(text, standalone=True)]
        if not args.command:
            return [*needs, Runs(("bash",), "bash")]
        return [*needs, *analyse(args.command, context.workspace, folder)]

    def preview(self, args: StartArguments, context: Context) -> Preview:
        steps = steps_into(args.working_directory, context)
        steps += [f"export {shlex.quote(text)}" for text in _assignments(args)]
        command = args.command or "bash"
        return Preview(f"Start {command} on a terminal", command="\n".join([*steps, command]))

    async def run(self, args: StartArguments, context: Context, options: RunOptions) -> Output:
        context.jobs.check_room(Shell)
        program = ("bash", "-c", args.command) if args.command else (*_BASH_VARIABLES, *_BASH)
        # The variables are set inside the sandbox: LD_PRELOAD must not reach what sets it up.
        folder = folder_of(args.working_directory, context)
        argv = [*ENTER_FOLDER, str(folder), *_assignments(args), *program]
        grant, confinement = await confine(context, options, attended=False)
        scrollback = Scrollback(context.masker)
        child = context.processes.start(argv, scrollback.feed, confinement, (args.rows, args.cols))
        shell = Shell(args.command or "bash", child, scrollback, grant)
        shell.plain = not args.command
        shell.wakes = False  # until its first read is over
        shell.pristine = not (args.command or args.env) and args.working_directory == "."
        number = context.jobs.add(shell)
        try:
            patience = _FIRST_OUTPUT_SECONDS if args.command else _READ_SECONDS
            settled = await shell.settle(_READ_SECONDS, patience)
        except asyncio.CancelledError:
            await asyncio.shield(context.jobs.stop(number, "model"))  # It never gets the number.
            raise
        shell.wakes = not (shell.plain or scrollback.at_prompt())  # as a build's end does
        return _report(number, shell, settled, context)


class ShellSend(Tool[SendArguments]):
    name = "shell_send"
    description = (
        "Type input into a shell (\\n is Enter, \\u0003 is Ctrl+C) and get its new output. "
        "Without input, wait for output from a shell or background job. "
        f"It waits up to timeout_ms, by default {_READ_SECONDS * 1000}."
    )
    arguments = SendArguments
    aliases: ClassVar = {"chars": "input", "command": "input", "yield_time_ms": "timeout_ms"}
    runs_commands = True

    def needs(self, args: SendArguments, context: Context) -> Sequence[Need]:
        job = context.jobs.get(args.session_id)
        if args.input and not isinstance(job, Shell):
            raise ToolError("A background job takes no input. Stop it with shell_end.")
        if not isinstance(job, Shell) or args.input in _HARMLESS_INPUT:
            return []
        check_command(args.input.replace("\0", " "))
        needs = _typed_needs(args.input, job, context)
        if not job.grant and context.sandbox.probe():
            needs.append(Confirm(f"Shell {args.session_id} runs outside the sandbox."))
        elif job.grant and (job.grant.network or not job.grant.strict):
            needs.append(Wider(f"Shell {args.session_id} is less confined than this mode has it."))
        return needs

    def preview(self, args: SendArguments, context: Context) -> Preview:
        command = context.jobs.get(args.session_id).command
        shown = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", lambda c: f"^{ord(c[0]) ^ 64:c}", args.input)
        return Preview(f"Type into shell {args.session_id} ({command}): {shown}", command=shown)

    async def run(self, args: SendArguments, context: Context, options: RunOptions) -> Output:
        job = context.jobs.get(args.session_id)
        seconds = min(args.timeout_ms / 1000 or _READ_SECONDS, options.settings.bash_max_timeout)
        if not (args.input and isinstance(job, Shell)):
            settled = await job.settle(seconds, patience=seconds + 1)
            return _report(args.session_id, job, settled, context)
        if not job.running:
            job.end_told = True
            raise ToolError(f"Shell {args.session_id} has ended: {job.state}.\n{job.news()}")
        if job.pristine and args.input not in _HARMLESS_INPUT:
            needs = await asyncio.to_thread(_typed_needs, args.input, job, context)
            job.pristine = not any(map(_changes_shell, needs))
        job.type(args.input)
        job.wakes = False  # It is driven by hand.
        return _report(args.session_id, job, await job.settle(seconds), context)


class ShellEnd(Tool[EndArguments]):
    name = "shell_end"
    description = "Stop a shell or background job."
    arguments = EndArguments

    def needs(self, args: EndArguments, context: Context) -> Sequence[Need]:
        kept = context.jobs.get(args.session_id).state == "kept"
        return [Confirm("You chose to keep this job.")] if kept else []

    def preview(self, args: EndArguments, context: Context) -> Preview:
        return Preview(f"Stop {context.jobs.get(args.session_id).command}")

    async def run(self, args: EndArguments, context: Context, options: RunOptions) -> Output:
        job = context.jobs.get(args.session_id)
        await asyncio.shield(context.jobs.stop(args.session_id, "model"))
        return _report(args.session_id, job, True, context)


def _assignments(args: StartArguments) -> list[str]:
    return [f"{name}={value}" for name, value in args.env.items()]


def _typed_needs(text: str, shell: Shell, context: Context) -> list[Need]:
    from engine.tools.shell.analysis import analyse

    needs = analyse(text.replace("\r", "\n"), context.workspace)
    if not (shell.pristine and shell.scrollback.ends_with(PROMPT)):
        needs.append(Unclear("what typed text does depends on the state of the program"))
    elif not re.fullmatch(_WHOLE_LINES, text):
        needs.append(Unclear("it is not a whole line of plain text"))
    return needs


def _changes_shell(need: Need) -> bool:
    if isinstance(need, Runs):
        return bool(re.fullmatch(_CHANGES_SHELL, need.words[0] or "."))
    return isinstance(need, Unclear)


def _report(number: int, job: Job, settled: bool, context: Context) -> Output:
    text, job.end_told = job.news(), not job.running
    refused = job.grant and refusal(text, True, job.grant)
    notes = [*context.sandbox.take_untold(), *([refused.note] if refused else [])]
    status = job.state if settled else "timeout"
    notes.append(f"session_id {number}: {status}")
    lines = [text.rstrip("\n"), *(f"[{note}]" for note in notes)]
    return Output("\n".join(filter(None, lines)))
