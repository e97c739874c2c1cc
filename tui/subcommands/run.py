"""`tiller run`: work on an objective in iterations until it is done."""

import argparse
import os
import sys

from engine.errors import UsageError
from engine.protocol.commands import ContinueLoop, StartLoop
from engine.protocol.loop import SESSION_MODEL, LoopOptions
from tui.options import add_session_flags, positive


def main(argv: list[str]) -> int:
    flags = _parser().parse_args(argv)
    command = _command(flags)
    if not flags.rpc and sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        from tui.cli import chat

        return chat(flags, first=[command])
    from tui.loop.headless import run_headless

    return run_headless(flags, command)


def _command(flags: argparse.Namespace) -> StartLoop | ContinueLoop:
    given = {name: getattr(flags, name) for name in LoopOptions.__struct_fields__}
    # The session may work in another folder than this one.
    given |= {
        name: os.path.abspath(given[name]) for name in ("prompt_file", "config") if given[name]
    }
    given["backend"] = flags.backend or (SESSION_MODEL if flags.model else None)
    if not flags.latest and flags.resume is None:
        return StartLoop(LoopOptions(**given))
    if flags.resume == "" or flags.fork:
        raise UsageError("A loop goes on in its own session: use --continue, or --resume ID.")
    if flags.objective or flags.prompt_file or flags.preset or flags.config:
        raise UsageError(
            "A loop keeps its objective and hats. Leave those out, or start a new one."
        )
    return ContinueLoop(LoopOptions(**given))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tiller run",
        description="Work on an objective in iterations, each with a fresh context, until done.",
        epilog="exit status: 0 done, 1 failed or stuck, 2 bad usage or a limit, 130 interrupted",
        allow_abbrev=False,
    )
    add = parser.add_argument
    which = parser.add_mutually_exclusive_group().add_argument
    which("-p", "--prompt", dest="objective", metavar="TEXT", help="the objective")
    which("-P", "--prompt-file", metavar="FILE", help="read the objective here (PROMPT.md)")
    add("--preset", metavar="NAME", help="build: plan, build, review. fix: until the tests pass")
    add("--config", metavar="FILE", help="hats and settings (loop.toml, then ralph.yml)")
    add("-b", "--backend", metavar="NAME", help="a model, or a backend from config")
    add("--check", metavar="COMMAND", help="the loop is done only once this succeeds")
    add("--completion-promise", metavar="WORD", help="what declares it done (LOOP_COMPLETE)")
    add("--max-iterations", type=positive(int), metavar="N", help="stop after N iterations (100)")
    add(
        "--max-runtime",
        dest="max_runtime_seconds",
        type=positive(float),
        metavar="SECONDS",
        help="stop after this long (14400)",
    )
    add(
        "--max-cost",
        dest="max_cost_usd",
        type=positive(float),
        metavar="DOLLARS",
        help="stop once this is spent",
    )
    add("--rpc", action="store_true", help="take commands and give events as JSON lines")
    add("--plain", action="store_true", help="line mode, for screen readers and simple terminals")
    add_session_flags(parser)
    parser.set_defaults(prompt=[])
    return parser
