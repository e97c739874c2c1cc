"""The host keeps detached sessions, and starts by itself.

With no action, run it in the foreground until it is stopped.
"""

import argparse
import asyncio
import sys

import msgspec

from engine.errors import TillerError, UsageError
from engine.host import calling, directory, finding, starting
from engine.host.handshake import ListSessions, Reload, Reply, Request, Stop
from engine.host.sockets import HOST_SOCKET
from engine.protocol.views import Status
from engine.surrogates import encode_json
from engine.text import plural
from tui.plaintext import one_line

_NOT_RUNNING = "The host is not running. It starts when a session needs it."
_CLOSING_TIME = 30  # seconds; more than saving and end hooks may take


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    action = parser.add_subparsers(dest="action", metavar="ACTION").add_parser
    status = action("status", help="list the live sessions of every Tiller process")
    status.add_argument("--json", action="store_true", help="print one JSON object")
    stop = action("stop", help="end one session, or the host and all of its sessions")
    stop.add_argument("session", metavar="SESSION", nargs="?")
    action("reload", help="checkpoint every session and restart, as after an upgrade")
    flags = parser.parse_args(argv)
    match flags.action:
        case "status":
            asyncio.run(_status(as_json=flags.json))
        case "stop":
            asyncio.run(_stop(flags.session))
        case "reload":
            asyncio.run(_reload())
        case _:
            _run_here()
    return 0


def _run_here() -> None:
    from engine.host.process import run_host
    from engine.host.reloading import Manifest

    if not (claimed := starting.claim()):
        raise TillerError("A host is running already. `tiller host status` shows it.")
    print("The host is running. Ctrl+C stops it, and its sessions.", flush=True)
    run_host(*claimed, Manifest(stays=True))


async def _ask(request: Request, patience: float, name: str = HOST_SOCKET) -> Reply | None:
    try:
        return await asyncio.wait_for(calling.ask(name, request), patience)
    except calling.Unreachable:
        return None
    except TimeoutError:
        raise TillerError("The host does not reply. Is it suspended?") from None


async def _status(*, as_json: bool) -> None:
    host, found = await asyncio.gather(
        _ask(ListSessions(), directory.REPLY_TIME), directory.survey()
    )
    for problem in found.problems:
        print(one_line(problem, 400), file=sys.stderr)
    if as_json:
        rows = [msgspec.to_builtins(s) | {"in_host": at == HOST_SOCKET} for at, s in found.sessions]
        about = host and {"pid": host.pid, "generation": host.generation}
        sys.stdout.buffer.write(encode_json({"host": about, "sessions": rows}) + b"\n")
        return
    print(f"The host is running (pid {host.pid}), with {_count(host)}." if host else _NOT_RUNNING)
    for name, status in found.sessions:
        print(_describe(status, name))


def _describe(status: Status, socket_name: str) -> str:
    state = "working" if status.working or status.activity != "idle" else "idle"
    state = "waiting for you" if status.pending_prompts else state
    if status.lifecycle == "parked":
        state = "parked, waiting" if status.pending_prompts else "parked"
    where = "host" if socket_name == HOST_SOCKET else "chat"
    branch = f", on {one_line(status.branch)}" if status.branch else ""
    about = f"{one_line(status.title) or 'Untitled'}  ({one_line(status.cwd)}{branch})"
    return f"{one_line(status.session):16}  {where}  {state:15}  ${status.cost:.2f}  {about}"


def _count(reply: Reply) -> str:
    return plural(len(reply.sessions), "session")


async def _stop(query: str | None) -> None:
    if query is None:
        host = await _ask(Stop(), _CLOSING_TIME)
        return print(f"Stopped the host, and saved {_count(host)}." if host else _NOT_RUNNING)
    name = await directory.locate(session_id := await finding.resolve(query))
    if not (name and await _ask(Stop(session_id), _CLOSING_TIME, name)):
        raise UsageError(f"Session {session_id} is not live. `tiller host status` lists what is.")
    print(f"Stopped session {one_line(session_id)}.")


async def _reload() -> None:
    if not await _ask(Reload(), _CLOSING_TIME):
        return print(_NOT_RUNNING)
    if not (host := await _ask(ListSessions(), starting.START_TIME)):
        raise TillerError(
            f"The host did not start again; {starting.log_path()} may say why. "
            "Its sessions are saved, and `tiller --resume` opens them."
        )
    print(f"Reloaded the host, with {_count(host)}.")
