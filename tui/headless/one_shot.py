"""`tiller -p`: one turn. The answer goes to stdout, and all else to stderr."""

import asyncio
import re
import select
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from engine.client.client import Client
from engine.errors import TillerError, UsageError
from engine.prompt import mentions
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol import stream
from engine.protocol.items import Attachment, Usage, UserItem
from engine.protocol.queries import CatalogQuery, ExpandQuery
from engine.protocol.views import Catalog, ClientMeta, Prepared
from engine.session.handle import DEFAULT_GRACE, drain_hooks
from engine.session.launch import Launch
from engine.session.opening import open_session
from engine.session.turn.messages import MAX_MESSAGE_CHARS
from tui.headless.stdio import diagnose, warn, write_json, write_stdout
from tui.launching import launch_from
from tui.plaintext import describe_call, one_line, printable, reminder_title

_SLOW_INPUT = 2  # seconds
_Message = Callable[[Client], Coroutine[None, None, c.Command]]


@dataclass
class Outcome:
    result: str = ""
    status: int = 0
    usage: Usage = Usage()  # noqa: RUF009 - it is immutable
    cost: float | None = None
    denials: list[dict[str, object]] = field(default_factory=list)


def run_one_shot(flags: Namespace) -> int:
    if flags.resume == "":
        raise UsageError("With -p, --resume needs a name or id. `tiller sessions` lists them.")
    launch = launch_from(flags, interactive=False)
    typed = " ".join([flags.one_shot, *flags.prompt]).strip()
    if not ((piped := _piped()) or typed):
        raise UsageError("-p needs a prompt: give it as an argument, or pipe it in.")
    if flags.worktree is not None:
        warn(f"Working in {launch.cwd}")
    message = partial(_message, typed, piped, launch.cwd)
    return asyncio.run(_run(launch, message, flags.output_format or "text"))


async def _attachments(typed: str, cwd: Path, client: Client) -> tuple[Attachment, ...]:
    """What is no file may be a resource, which only its server can tell."""
    if re.search(r"@[\w-]+:[A-Za-z]", typed):
        await client.query(CatalogQuery(), Catalog)
        await client.until(lambda: client.catalog.loaded and not client.catalog.servers_starting)
    files = mentions.attachments(typed, cwd, resources := client.catalog.resources)
    for remark in (mentions.remark_on_misses(typed, cwd, resources), mentions.summary(files)):
        if remark:
            warn(remark)
    return files


async def _message(
    typed: str, piped: str, cwd: Path, client: Client
) -> c.Prompt | c.SubmitPrepared:
    """`/name` is expanded if the set-up has such a skill or command. Anything else is text."""
    files = await _attachments(typed, cwd, client)  # What is piped in is text.
    if slash := re.fullmatch(r"/(\S+)\s*(.*)", typed, re.S):
        commands = (await client.query(CatalogQuery(), Catalog)).commands
        names = {name.lower(): each for each in commands for name in (each.name, *each.aliases)}
        if (command := names.get(slash[1].lower())) and command.kind == "prompt":
            if client.busy:
                raise TillerError(f"/{command.name} cannot run: the session has a turn to finish.")
            prepared = await client.query(ExpandQuery(command.name, slash[2]), Prepared)
            text = "\n\n".join(filter(None, (prepared.user_text, piped)))
            return c.SubmitPrepared(prepared.messages, text, (*prepared.attachments, *files))
        if re.fullmatch(r"[\w:-]+", slash[1]):
            warn(f"/{slash[1]} is none of the set-up's skills or commands, so it is sent as text.")
    return c.Prompt("\n\n".join(filter(None, (typed, piped))), attachments=files)


def _piped() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], _SLOW_INPUT)[0]:
        warn("Waiting for piped input to end. If there is none, add </dev/null.")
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


async def _run(launch: Launch, message: _Message, form: str) -> int:
    actor, outcome = open_session(launch), Outcome()
    client = Client(actor.link(ClientMeta("server", tail_items=0)))
    running, events = asyncio.create_task(actor.run()), client.events()
    preparing = asyncio.create_task(message(client))
    following = asyncio.create_task(_follow_turn(client, events, outcome, form))

    def interrupt() -> None:
        if not preparing.cancel():
            client.send(c.Cancel())

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, interrupt)
    try:
        await asyncio.wait([preparing])
        if preparing.cancelled():
            _fail(outcome, "Interrupted.", 130)
        elif isinstance(error := preparing.exception(), TillerError):
            _fail(outcome, str(error), 2)
        else:
            client.send(preparing.result())
            await following
        _report(actor.id, outcome, form)
    finally:
        following.cancel()
        await drain_hooks(actor)
        client.send(c.End(grace=DEFAULT_GRACE))
        await running
    async for envelope in events:
        if isinstance(envelope.event, ev.SystemNotice):
            warn(envelope.event.text)
    return outcome.status


async def _follow_turn(
    client: Client, events: AsyncIterator[ev.Envelope], outcome: Outcome, form: str
) -> None:
    missed = False
    async for envelope in events:
        if form == "stream-json":
            write_json(envelope)
        _follow(event := envelope.event, outcome)
        if isinstance(event, ev.Idle | ev.Refusal):
            return
        if missed and isinstance(event, ev.Attached) and not client.busy:
            lost = "The turn's last events were missed. To see how it ended: tiller --resume"
            return _fail(outcome, f"{lost} {envelope.session_id}", 1)
        missed = missed or isinstance(event, ev.Lagged)
    if not outcome.status:
        _fail(outcome, "The session ended before its turn did.", 1)


def _follow(event: ev.Event, outcome: Outcome) -> None:
    match event.event if isinstance(event, ev.Stream) else event:
        case stream.Done(text):
            outcome.result = text
        case stream.Failed(message, limit, bad_config):
            _fail(outcome, message, 2 if limit or bad_config else 1)
        case ev.Refusal(reason=reason):
            _fail(outcome, reason, 2)
        case ev.Aborted():
            _fail(outcome, "Interrupted.", 130)
        case stream.UsageReport(usage, cost):
            outcome.usage += usage
            outcome.cost = outcome.cost if cost is None else (outcome.cost or 0) + cost
        case stream.ToolUse(_, name, arguments):
            warn(describe_call(name, arguments))
        case stream.ToolResultReady(result) if result.is_error:
            warn(one_line(result.content, 200))
        case ev.CallDenied(tool, arguments, reason, by):
            outcome.denials.append({"tool": tool, "input": arguments, "reason": reason, "by": by})
            if by:  # Its own results are not shown.
                warn(one_line(f"{by}: {describe_call(tool, arguments)}: {reason}", 300))
        case stream.MessageHistory(items=items):
            for item in items:
                if isinstance(item, UserItem) and item.is_reminder:
                    warn(reminder_title(item.text))
        case ev.CompactionFailed(message):
            warn(message)
        case ev.CompactionStarted():
            warn("Compacting the history.")
        case ev.SystemNotice(text) | stream.Notice(text) if text == outcome.result:
            pass
        case _:
            diagnose(event)


def _fail(outcome: Outcome, message: str, status: int) -> None:
    outcome.result, outcome.status = message, status
    warn(f"tiller: {message}")


def _report(session_id: str, outcome: Outcome, form: str) -> None:
    if form != "text":
        write_json(
            {
                "session_id": session_id,
                "result": outcome.result,
                "is_error": bool(outcome.status),
                "usage": outcome.usage,
                "cost": outcome.cost,
                "denials": outcome.denials,
            }
        )
    elif not outcome.status:
        answer = printable(outcome.result) if sys.stdout.isatty() else outcome.result
        write_stdout(answer.removesuffix("\n").encode(errors="replace") + b"\n")
