"""Serve an editor: the Agent Client Protocol on stdin and stdout."""

import argparse
import asyncio
import logging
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
    (log := logging.StreamHandler()).setFormatter(_NoTraceback())
    logging.getLogger("acp").addHandler(log)
    asyncio.run(Agent(launch).run())
    return 0


class _NoTraceback(logging.Formatter):
    """The SDK logs what is wrong with an editor's message, and editors show that."""

    def format(self, record: logging.LogRecord) -> str:
        cause = f": {record.exc_info[1]}" if record.exc_info else ""
        return f"tiller: {record.getMessage()}{cause}"
