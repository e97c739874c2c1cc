import asyncio
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, structs

from engine.protocol.settings import Settings
from engine.tools.confining import confine, outcome
from engine.tools.jobs.job import Job
from engine.tools.jobs.scrollback import Scrollback
from engine.tools.jobs.tail import Tail, redirected_to
from engine.tools.needs import Beyond, Need, Reads, only_reads
from engine.tools.output import NO_OUTPUT, Capture
from engine.tools.own_shell import OwnShell
from engine.tools.patch.language import patch_in
from engine.tools.running import Exit
from engine.tools.tool import Arguments, Context, FolderName, Output, Preview, Tool, ToolError
from engine.tools.verdicts import RunOptions
from engine.tools.workspace import real

COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument
ENTER_FOLDER = ("/bin/sh", "-c", 'cd "$0" && exec env "$@"')
_NOTES_BYTES = 700
_BACKGROUNDS = re.compile(r"(?<![&>|<])&(?![&>])|\b(?:nohup|setsid)\b")
_REDIRECT_LOOKS = 6  # a child opens its file a moment after the line has returned


class BashArguments(Arguments):
    command: Annotated[str, Meta(min_length=1)]
    working_directory: FolderName = "."
    timeout: Annotated[float, Meta(ge=0)] = 0
    background: bool = False
    network: bool = False
    unsandboxed: bool = False


def check_command(command: str) -> None:
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    if len(command.encode()) > COMMAND_BYTES:
        raise ToolError("The command is over the limit of 120 KB. Write a script and run it.")


def folder_of(name: str, context: Context) -> Path:
    return real(context.workspace.locate(name))


def steps_into(name: str, context: Context) -> list[str]:
    """What the user is shown above a command that runs in that folder. Blocking."""
    if not (folder := folder_of(name, context)).exists():
        from engine.tools.misses import no_such_path

        raise no_such_path(name, context)
    if not folder.is_dir():
        raise ToolError(f"{name} is not a folder.")
    return [f"cd {shlex.quote(context.workspace.show(folder))}"] * (folder != context.workspace.cwd)


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a bash command. Each call starts afresh in the project folder, or in "
        "working_directory, with no stdin or terminal. Prefer read, edit, glob and grep for files. "
        "background starts a job, whose end you are told of. "
        "network and unsandboxed ask the user: only for what the sandbox refused."
    )
    brief = "Run a shell command."
    arguments = BashArguments
    runs_commands = starts_commands = True

    def describe(self, settings: Settings) -> str:
        most = settings.bash_max_timeout
        return (
            f"{self.description} timeout is in seconds: {min(settings.bash_timeout, most)} by "
            f"default, {most} at most."
        )

    def translate(self, raw: dict[str, Any]) -> dict[str, Any]:
        given = dict(raw)
        if type(given.get("timeout_ms")) in (int, float) and "timeout" not in given:
            given["timeout"] = given.pop("timeout_ms") / 1000
        match given.get("command"):
            case ["bash" | "sh", "-c" | "-lc", str(line)]:
                given["command"] = line
            case [*words] if all(isinstance(word, str) for word in words):
                given["command"] = shlex.join(words)
        return given

    def stands_for(self, raw: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
        if not (isinstance(line := raw.get("command"), str) and (found := patch_in(line))):
            return None
        rest = {name: raw[name] for name in raw if raw[name] and name not in ("command", "timeout")}
        if found[1]:
            rest["working_directory"] = str(Path(str(rest.get("working_directory", "")), found[1]))
        return "apply_patch", rest | {"input": found[0]}

    def parse(self, raw: dict[str, object]) -> BashArguments:
        args = super().parse(raw)
        check_command(args.command)
        return args

    def needs(self, args: BashArguments, context: Context) -> Sequence[Need]:
        from engine.tools.shell.analysis import analyse

        outside = [Beyond("outside", "It asks to run outside the sandbox.")] * args.unsandboxed
        outside += [Beyond("network", "It asks for the network.")] * args.network
        folder = folder_of(args.working_directory, context)
        entering = [Reads(folder)] * (folder != context.workspace.cwd)
        return [*outside, *entering, *analyse(args.command, context.workspace, folder)]

    def preview(self, args: BashArguments, context: Context) -> Preview:
        steps = [*steps_into(args.working_directory, context), args.command]
        return Preview(f"Run {' && '.join(steps)}", command="\n".join(steps))

    async def run(self, args: BashArguments, context: Context, options: RunOptions) -> Output:
        if args.background:
            context.jobs.check_room(Job)
        with context.jobs.foreground() as leave:
            grant, confinement = await confine(context, options, attended=not args.background)
            scrollback = Scrollback(context.masker)
            argv, own = _program(args, context, options)
            child = context.processes.start(
                argv, scrollback.feed, confinement, lasting=args.background
            )
            job = Job(args.command, child, scrollback, grant)
            job.private = options.private
            if args.background:
                return Output(await _as_job(job, context, options, "Started"))
            try:
                return await _attend(job, args.timeout, leave, context, options, own)
            finally:
                context.sandbox.leave(child)


def _program(
    args: BashArguments, context: Context, options: RunOptions
) -> tuple[list[str], OwnShell | None]:
    folder = folder_of(args.working_directory, context)
    if options.own_shell:
        own = OwnShell(args.command, folder, context.workspace.environ)
        return own.argv, own
    entering = [*ENTER_FOLDER, str(folder)] * (folder != context.workspace.cwd)
    return [*entering, "bash", "-c", args.command], None


async def _attend(
    job: Job,
    timeout: float,
    leave: asyncio.Future[None],
    context: Context,
    options: RunOptions,
    own: OwnShell | None,
) -> Output:
    settings, channel = options.settings, job.child.channel
    seconds = min(timeout or settings.bash_timeout, settings.bash_max_timeout)
    room = max(settings.max_tool_output - _NOTES_BYTES, settings.max_tool_output // 2, 1)
    capture = Capture(context.masker, room, options.on_output, context.workspace.session_id)

    def feed(data: bytes) -> None:
        capture.feed(data)
        job.scrollback.feed(data)

    def may_go_on() -> bool:
        return options.watched and context.jobs.has_room()

    channel.sink = own.only_output(feed) if own else feed
    try:
        ended = await context.processes.finish(job.child, seconds, leave, may_go_on)
    finally:
        channel.sink = job.scrollback.feed
        capture.close()
    if ended is None or ended.background:
        job.scrollback.news(final=False)  # this result holds it
    if own and ended and (failure := own.failure()):
        return Output(failure, is_error=True)
    # What a command only reads, such as a table, is wanted as it is.
    folds = not (options.by_user or all(map(only_reads, context.needs)))
    text = (await capture.folded(lambda: folds)).rstrip("\n")
    failed = ended is not None and ended.status != 0
    if ended is None:
        why = "The user sent it to the background" if leave.done() else f"Not done in {seconds:g} s"
        notes = [await _as_job(job, context, options, f"{why}. It goes on")]
    else:
        refusals, failed = await outcome(job, text, failed, context)
        stays = bool(ended.background) and not job.child.over and may_go_on()
        ended = structs.replace(ended, background=()) if job.child.over or stays else ended
        notes = [*_notes(ended, seconds, capture.binary), *refusals]
        if stays:
            # Nobody waits for the end of a daemon that a build tool started for itself.
            job.wakes = bool(_BACKGROUNDS.search(job.command))
            notes.append(await _as_job(job, context, options, "What it left running goes on"))
        if "apply_patch: command not found" in text:
            notes.append("apply_patch works only as a whole command, with one here-document.")
    content = "\n".join(filter(None, [text, *(f"[{note}]" for note in notes)]))
    return Output(content or NO_OUTPUT, is_error=failed)


async def _as_job(job: Job, context: Context, options: RunOptions, lead: str) -> str:
    number = context.jobs.add(job)
    if ">" in job.command or "nohup" in job.command:
        await _follow_log(job, context)
    if options.by_user:
        return f"It goes on as job {number}. /jobs {number} shows its output."
    return (
        f"{lead} as job {number}. You will be told when it ends. "
        f"With session_id {number}, shell_send reads its output and shell_end stops it."
    )


async def _follow_log(job: Job, context: Context) -> None:
    """After `npm run dev > log &`, the job's output is what that file gets."""

    def find() -> Tail | None:
        path = redirected_to(job.child.members())
        if not path or context.hidden(path) or context.asks_first(path):
            return None
        if not context.sandbox.may_write(path):
            return None
        return Tail(path, path.stat().st_size if ">>" in job.command else 0)

    for _ in range(_REDIRECT_LOOKS):
        with suppress(OSError):
            job.log = await asyncio.to_thread(find)
        if job.log or not job.running:
            return
        await asyncio.sleep(0.03)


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
