"""Show a session that runs in the host or in another terminal.

You get the input if nobody has it. Quitting leaves the session running.
"""

import argparse
import asyncio

from engine.host import finding
from engine.host.chat import ChatLink
from engine.protocol.views import ClientMeta
from engine.session.launch import Launch
from tui.cli import show
from tui.launching import current_folder
from tui.options import Opening


async def _find(query: str | None, launch: Launch) -> str:
    if query is None:
        return await finding.likeliest(launch)
    await finding.make_live(session_id := await finding.resolve(query), launch)
    return session_id


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.add_argument(
        "session",
        metavar="SESSION",
        nargs="?",
        help="a name, id prefix or worktree; without it, this folder's newest live session",
    )
    how = parser.add_mutually_exclusive_group().add_argument
    how("--takeover", dest="mode", action="store_const", const="takeover", help="take the input")
    how("--observe", dest="mode", action="store_const", const="observe", help="only watch")
    parser.add_argument("--plain", action="store_true", help="line mode")
    flags = parser.parse_args(argv)
    launch = Launch(cwd=current_folder())
    session_id = asyncio.run(_find(flags.session, launch))
    return show(
        lambda: ChatLink(session_id, ClientMeta("attach"), launch, mode=flags.mode or "mirror"),
        Opening(),
        plain=flags.plain,
    )
