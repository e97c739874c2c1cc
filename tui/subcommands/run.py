"""Work on an objective in iterations, each with a fresh context, until done."""

import argparse
import sys

from engine.errors import UsageError
from engine.protocol.loop import SESSION_MODEL
from tui.launching import current_folder
from tui.loop.flags import add_loop_flags, command_from
from tui.loop.ralph_flags import add_ralph_flags, adopt_ralph_flags
from tui.options import add_session_flags, positive

_EXIT_STATUSES = "exit status: 0 done, 1 failed or stuck, 2 bad usage or a limit, 130 interrupted"


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    _add_flags(parser)
    flags = parser.parse_args(argv)
    for_ralph = adopt_ralph_flags(flags)
    if flags.goal is not None:
        if flags.objective is not None or flags.prompt_file:
            raise UsageError("Give the objective once, and in quotes if it has spaces.")
        flags.objective = flags.goal
    if flags.resume == "" or flags.fork:
        raise UsageError("A loop goes on in its own session: use --continue, or --resume ID.")
    if flags.model and not flags.backend:
        flags.backend = SESSION_MODEL  # It outranks the files' backend.
    going_on = flags.latest or flags.resume is not None
    command = command_from(flags, str(current_folder()), going_on=going_on)
    if not flags.rpc and sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        from tui.loop.watched import run_watched

        return run_watched(flags, command)
    from tui.headless.loop import run_headless

    return run_headless(flags, command, for_ralph=for_ralph)


def _add_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXIT_STATUSES
    parser.allow_abbrev = False
    add_loop_flags(parser)
    add = parser.add_argument
    add("goal", nargs="?", metavar="OBJECTIVE", help="the same as -p")
    add("--max-turns", type=positive(int), metavar="N", help="requests an iteration may make (500)")
    add("--rpc", action="store_true", help="take commands and give events as JSON lines")
    add("--plain", action="store_true", help="line mode, for screen readers and simple terminals")
    add_session_flags(parser)
    add_ralph_flags(parser)
    parser.set_defaults(needs_loop=True)
