"""The loop's own flags, which `tiller run` and `/loop` share."""

import argparse
import os

from engine.errors import UsageError
from engine.protocol.commands import ContinueLoop, StartLoop
from engine.protocol.loop import LoopOptions
from tui.options import positive


def add_loop_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    which = parser.add_mutually_exclusive_group().add_argument
    which("-p", "--prompt", dest="objective", metavar="TEXT", help="the objective")
    which("-P", "--prompt-file", metavar="FILE", help="read the objective here (PROMPT.md)")
    add("--preset", metavar="NAME", help="build: plan, build, review. fix: until the tests pass")
    add("--config", metavar="FILE", help="hats and settings (loop.toml, then ralph.yml)")
    add("--hats", metavar="FILE", help="take the hats from this file instead")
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


def command_from(
    flags: argparse.Namespace, folder: str, *, going_on: bool
) -> StartLoop | ContinueLoop:
    """Files are named from `folder`, which need not be where the session works."""
    given = {name: getattr(flags, name) for name in LoopOptions.__struct_fields__}
    for name in filter(given.get, ("prompt_file", "config", "hats")):
        given[name] = os.path.join(folder, os.path.expanduser(given[name]))
    if not going_on:
        return StartLoop(LoopOptions(**given))
    kept = ("objective", "prompt_file", "preset", "config", "hats", "completion_promise")
    if any(map(given.get, kept)):
        raise UsageError(
            "A loop keeps its objective, hats and promise. Leave those out, or start a new one."
        )
    return ContinueLoop(LoopOptions(**given))
