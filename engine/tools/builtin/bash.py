from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from engine.tools.needs import Need
from engine.tools.output import Capture
from engine.tools.processes import Exit
from engine.tools.tool import Arguments, Context, Output, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions

COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument
_NOTES_BYTES = 400


class BashArguments(Arguments):
    command: Annotated[str, Meta(min_length=1)]
    timeout: Annotated[float, Meta(ge=0)] = 0


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a bash command. Each call starts afresh in the project folder, with no stdin or "
        "terminal. timeout is in seconds. Prefer read, edit, glob and grep for files."
    )
    brief = "Run a shell command."
    arguments = BashArguments

    def parse(self, raw: dict[str, object]) -> BashArguments:
        args = super().parse(raw)
        if "\0" in args.command:
            raise ToolError("A command cannot hold a NUL character.")
        if len(args.command.encode()) > COMMAND_BYTES:
            raise ToolError("The command is over the limit of 120 KB. Write a script and run it.")
        return args

    def needs(self, args: BashArguments, context: Context) -> Sequence[Need]:
        from engine.tools.shell.analysis import analyse

        return analyse(args.command, context.workspace)

    def preview(self, args: BashArguments, context: Context) -> Preview:
        return Preview(f"Run {args.command}", command=args.command)

    async def run(self, args: BashArguments, context: Context, options: RunOptions) -> Output:
        settings = options.settings
        seconds = min(args.timeout or settings.bash_timeout, settings.bash_max_timeout)
        room = max(settings.max_tool_output - _NOTES_BYTES, settings.max_tool_output // 2, 1)
        capture = Capture(context.masker, room, options.on_output)
        try:
            ended = await context.processes.run(["bash", "-c", args.command], capture.feed, seconds)
        finally:
            capture.close()
        notes = [f"[{note}]" for note in _notes(ended, seconds, capture.binary)]
        content = "\n".join(filter(None, [capture.text().rstrip("\n"), *notes]))
        return Output(content or "(no output)", is_error=ended.status != 0)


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
