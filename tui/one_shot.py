"""`tiller -p`: one turn. The answer goes to stdout, and all else to stderr."""

import asyncio
import gc
import select
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from engine.errors import TillerError, UsageError
from engine.prompt import mentions
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import Attachment, Usage
from engine.session.handle import SessionHandle
from engine.session.launch import Launch
from engine.session.messages import MAX_MESSAGE_CHARS
from tui.launching import launch_from
from tui.plaintext import describe_call, one_line, printable

_SLOW_INPUT = 2  # seconds


@dataclass
class Outcome:
    result: str = ""
    status: int = 0
    usage: Usage = Usage()  # noqa: RUF009 - it is immutable
    cost: float | None = None


def run_one_shot(flags: Namespace) -> int:
    if flags.resume == "":
        raise UsageError("With -p, --resume needs a name or id. `tiller sessions` lists them.")
    launch = launch_from(flags, interactive=False)
    typed = " ".join([flags.one_shot, *flags.prompt]).strip()
    if not (text := "\n\n".join(filter(None, (typed, _piped())))):
        raise UsageError("-p needs a prompt: give it as an argument, or pipe it in.")
    files = mentions.attachments(typed, launch.cwd)  # What is piped in is text.
    for remark in (mentions.remark_on_misses(typed, launch.cwd), mentions.summary(files)):
        if remark:
            _say(remark)
    return asyncio.run(_run(launch, text, files, flags.output_format or "text"))


def _piped() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], _SLOW_INPUT)[0]:
        _say("Waiting for piped input to end. If there is none, add </dev/null.")
    with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as piped:
        try:
            text = piped.read(MAX_MESSAGE_CHARS + 1)
        except UnicodeDecodeError:
            raise UsageError("The piped input is not UTF-8 text. Convert it with iconv.") from None
    if len(text) > MAX_MESSAGE_CHARS:
        raise UsageError(
            f"The piped input is over {MAX_MESSAGE_CHARS:,} characters. "
            "Save it as a file and ask the model to read that."
        )
    return text.strip("\n").rstrip()


async def _run(launch: Launch, text: str, files: Sequence[Attachment], form: str) -> int:
    outcome = Outcome()
    async with SessionHandle(launch) as handle:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, handle.interrupt)
        gc.freeze()
        gc.enable()
        try:
            await handle.prompt(text, files)
        except TillerError as error:
            _fail(outcome, str(error), 2)
        else:
            async for envelope in handle.events:
                if form == "stream-json":
                    _write_json(envelope)
                _follow(envelope.event, outcome)
                if isinstance(envelope.event, ev.Idle):
                    break
        _report(handle.id, outcome, form)
    async for envelope in handle.events:
        if isinstance(envelope.event, ev.SystemNotice):
            _say(envelope.event.text)
    return outcome.status


def _follow(event: ev.Event, outcome: Outcome) -> None:
    match event.event if isinstance(event, ev.Stream) else event:
        case stream.Done(text):
            outcome.result = text
        case stream.Failed(message, limit, bad_config):
            _fail(outcome, message, 2 if limit or bad_config else 1)
        case ev.Aborted():
            _fail(outcome, "Interrupted.", 130)
        case stream.UsageReport(usage, cost):
            outcome.usage += usage
            outcome.cost = outcome.cost if cost is None else (outcome.cost or 0) + cost
        case stream.ToolUse(_, name, arguments):
            _say(describe_call(name, arguments))
        case stream.ToolResultReady(result) if result.is_error:
            _say(one_line(result.content, 200))
        case stream.Retrying(attempt, of, delay, reason):
            _say(f"{reason} Retry {attempt} of {of} in {delay:.0f} s.")
        case ev.CompactionStarted():
            _say("Compacting the history.")
        case ev.LoaderProgress(progress) if progress.text and not progress.done:
            _say(progress.text)
        case ev.SystemNotice(text) | stream.Notice(text) if text != outcome.result:
            _say(text)


def _fail(outcome: Outcome, message: str, status: int) -> None:
    outcome.result, outcome.status = message, status
    _say(f"tiller: {message}")


def _report(session_id: str, outcome: Outcome, form: str) -> None:
    if form != "text":
        _write_json(
            {
                "session_id": session_id,
                "result": outcome.result,
                "is_error": bool(outcome.status),
                "usage": outcome.usage,
                "cost": outcome.cost,
            }
        )
    elif not outcome.status:
        answer = printable(outcome.result) if sys.stdout.isatty() else outcome.result
        _write(answer.removesuffix("\n").encode())


def _write_json(value: object) -> None:
    _write(msgspec.json.encode(value))


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
