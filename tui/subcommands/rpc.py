"""Read commands from stdin and write events to stdout, one JSON object a line."""

import argparse
import asyncio

from engine.errors import UsageError
from engine.protocol.views import ClientMeta
from tui.headless.session_rpc import SessionRpc
from tui.launching import Start
from tui.options import add_session_flags


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.epilog = """try: echo '{"cmd":"submit","text":"Hello"}' | tiller rpc"""
    parser.allow_abbrev = False
    add_session_flags(parser)
    flags = parser.parse_args(argv)
    if flags.resume == "":
        raise UsageError("There is no picker here. Give --resume a name or id, or use --continue.")
    return asyncio.run(
        SessionRpc(Start(flags, for_program=True).link(ClientMeta("rpc"), "takeover")).run()
    )
