import asyncio
from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from engine.tools.jobs.job import Job
from engine.tools.jobs.scrollback import Scrollback
from engine.tools.needs import Confirm, Need, only_reads
from engine.tools.output import NO_OUTPUT, Capture
from engine.tools.processes import Exit
from engine.tools.tool import Arguments, Context, Output, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions

COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument
_NOTES_BYTES = 700


class BashArguments(Arguments):
    command: Annotated[str, Meta(min_length=1)]
    timeout: Annotated[float, Meta(ge=0)] = 0
    background: bool = False
    unsandboxed: bool = False


def check_command(command: str) -> None:
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    if len(command.encode()) > COMMAND_BYTES:
        raise ToolError("The command is over the limit of 120 KB. Write a script and run it.")


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a bash command. Each call starts afresh in the project folder, with no stdin or "
        "terminal. timeout is in seconds. Prefer read, edit, glob and grep for files. "
        "background starts a job, whose end you are told of. "
        "unsandboxed asks the user: only for what the sandbox refused."
    )
    brief = "Run a shell command."
    arguments = BashArguments
    runs_commands = True

    def parse(self, raw: dict[str, object]) -> BashArguments:
        args = super().parse(raw)
        check_command(args.command)
        return args

    def needs(self, args: BashArguments, context: Context) -> Sequence[Need]:
        from engine.tools.shell.analysis import analyse

        outside = [Confirm("It would run outside the sandbox.")] if args.unsandboxed else []
        return [*outside, *analyse(args.command, context.workspace)]

    def preview(self, args: BashArguments, context: Context) -> Preview:
        verb = "Run outside the sandbox:" if args.unsandboxed else "Run"
        return Preview(f"{verb} {args.command}", command=args.command)

    async def run(self, args: BashArguments, context: Context, options: RunOptions) -> Output:
        def may_write() -> bool:
            return not all(map(only_reads, self.needs(args, context)))

        if args.background:
            context.jobs.check_room(Job)
        with context.jobs.foreground() as leave:
            confinement = None if options.approved else await context.sandbox.confine(may_write)
            scrollback = Scrollback(context.masker)
            argv = ["bash", "-c", args.command]
            child = context.processes.start(argv, scrollback.feed, confinement)
            job = Job(args.command, child, scrollback, confinement is not None)
            job.private = options.private
            if args.background:
                return Output(_as_job(job, context, "Started"))
            return await _attend(job, args.timeout, leave, context, options)


async def _attend(
    job: Job, timeout: float, leave: asyncio.Future[None], context: Context, options: RunOptions
) -> Output:
    settings, channel = options.settings, job.child.channel
    seconds = min(timeout or settings.bash_timeout, settings.bash_max_timeout)
    room = max(settings.max_tool_output - _NOTES_BYTES, settings.max_tool_output // 2, 1)
    capture = Capture(context.masker, room, options.on_output, context.workspace.session_id)

    def feed(data: bytes) -> None:
        capture.feed(data)
        job.scrollback.feed(data)

    channel.sink = feed
    try:
        ended = await context.processes.finish(job.child, seconds, leave)
    finally:
        channel.sink = lambda _: None
        capture.close()
    text = capture.text().rstrip("\n")
    if ended is None:
        channel.sink = job.scrollback.feed
        job.scrollback.news(final=False)  # this result holds it
        notes = [_as_job(job, context, "The user sent it to the background. It goes on")]
    else:
        notes = list(_notes(ended, seconds, capture.binary))
        if job.confined and (refusal := context.sandbox.refusal(text, ended.status != 0)):
            notes.append(refusal)
    content = "\n".join(filter(None, [text, *(f"[{note}]" for note in notes)]))
    return Output(content or NO_OUTPUT, is_error=ended is not None and ended.status != 0)


def _as_job(job: Job, context: Context, lead: str) -> str:
    number = context.jobs.add(job)
    if job.private:
        return f"It goes on as job {number}. /jobs {number} shows its output."
    return (
        f"{lead} as job {number}. You will be told when it ends. "
        f"With session_id {number}, shell_send reads its output and shell_end stops it."
    )


def _notes(ended: Exit, seconds: float, binary: bool) -> Iterator[str]:
    if binary:
        yield "The output is binary data."
    if ended.status is None:
        yield f"Timed out after {seconds:g} s and was stopped."
    elif ended.status < 0:
        yield f"Killed by signal {-ended.status}."
    elif ended.status:
        yield f"Exit status {ended.status}."
    if ended.background:
        yield (
            f"Still running in the background until the session ends: pid "
            f"{', '.join(map(str, ended.background[:10]))}. Further output is discarded."
        )
    if ended.detached:
        yield "A detached process is still running. Tiller will not stop it or show its output."
