"""`tiller send`: an event from outside, such as a finished build."""

import argparse
import asyncio
import contextlib
import sys

from engine.errors import TillerError, UsageError
from engine.host import client, finding
from engine.protocol import commands as c
from engine.protocol import events as ev
from engine.protocol.queries import StatusQuery
from engine.protocol.views import ClientMeta
from engine.session.launch import Launch
from tui.launching import current_folder
from tui.plaintext import one_line


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tiller send",
        description="Start a turn in a session, or join its running one. "
        "A parked session wakes, and a stored one opens in the host.",
    )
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
    with contextlib.closing(await client.join(name, session_id)) as session:
        session.send(c.Attach(ClientMeta("server", tail_items=0), "observe"))
        session.send(c.OutsideEvent(text))
        session.send(c.Query(0, StatusQuery()))  # answered once the text is on disk
        own: int | None = None
        async for envelope in session:
            match envelope.event:
                case ev.Attached() as attached:
                    own = attached.client
                case ev.AttachRefused(message):
                    raise TillerError(message)
                case ev.Refusal(sender, _, reason) if sender == own:
                    raise TillerError(reason)
                case ev.AutoTurnCapReached(cap):
                    note = f"No turn starts: {cap} in a row came from outside. Attach and reply."
                    print(note, file=sys.stderr)
                case ev.QueryResult(client=asker) if asker == own:
                    return print(f"Delivered to session {one_line(session_id)}.")
    raise TillerError("The session closed before it confirmed the message. Send it again.")
