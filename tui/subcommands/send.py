"""Start a turn in a session, or join its running one.

A parked session wakes, and a stored one opens in the host.
"""

import argparse
import asyncio
import contextlib
import sys

from engine.client.client import Client
from engine.errors import TillerError, UsageError
from engine.host import calling, finding
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.views import ClientMeta
from engine.session.launch import Launch
from engine.text import plural
from tui.launching import current_folder
from tui.plaintext import one_line


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument("session", metavar="SESSION", help="a name or id prefix")
    parser.add_argument("text", metavar="TEXT", nargs="+")
    flags = parser.parse_args(argv)
    if not (text := " ".join(flags.text)).strip():
        raise UsageError("There is nothing to send: TEXT is blank.")
    asyncio.run(_send(flags.session, text))
    return 0


async def _send(query: str, text: str) -> None:
    session_id = await finding.resolve(query)
    name = await finding.make_live(session_id, Launch(cwd=current_folder()))
    with contextlib.closing(await calling.join(name, session_id)) as link:
        session = Client(link)
        session.send(c.Attach(ClientMeta("server", tail_items=0), "observe"))
        session.send(c.OutsideEvent(text, id=session.new_id()))
        async for envelope in session.events():
            match envelope.event:
                case ev.AttachRefused(reason) | ev.Refusal(command="outside_event", reason=reason):
                    raise TillerError(reason)
                case ev.AutoTurnCapReached(cap):
                    started = f"{plural(cap, 'turn')} in a row came from outside"
                    note = f"No turn starts: {started}. Attach and reply."
                    print(note, file=sys.stderr)
                case ev.CommandDone():
                    return print(f"Delivered to session {one_line(session_id)}.")
    raise TillerError("The session closed before it confirmed the message. Send it again.")
