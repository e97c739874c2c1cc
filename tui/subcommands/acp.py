"""Serve an editor: the Agent Client Protocol on stdin and stdout."""

import argparse
import asyncio
from dataclasses import replace

from engine.errors import UsageError
from tui.headless.acp.agent import Agent
from tui.launching import launch_from, terminal_mode
from tui.options import add_session_flags


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    parser.allow_abbrev = False
    add_session_flags(parser)
    flags = parser.parse_args(argv)
    if flags.latest or flags.fork or flags.resume is not None or flags.worktree is not None:
        raise UsageError("The editor chooses each session and its folder. Leave those flags out.")
    launch = replace(launch_from(flags, interactive=True), default_mode=terminal_mode())
    asyncio.run(Agent(launch).run())
    return 0
