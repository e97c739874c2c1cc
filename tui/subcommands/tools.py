"""Keep tasks and memories from inside an iteration of `tiller run`, as `ralph tools` does."""

import argparse
import os

from engine.errors import UsageError
from engine.loop.memories import MEMORIES_VARIABLE
from engine.loop.tasks import TASKS_VARIABLE
from tui.loop import memory_command, task_command


def main(parser: argparse.ArgumentParser, argv: list[str]) -> int:
    kinds = parser.add_subparsers(required=True)
    for name, module, variable in (
        ("task", task_command, TASKS_VARIABLE),
        ("memory", memory_command, MEMORIES_VARIABLE),
    ):
        kind = kinds.add_parser(name, help=module.__doc__, description=module.__doc__)
        kind.set_defaults(obey=module.obey, variable=variable)
        actions = kind.add_subparsers(dest="action", required=True)
        module.add_actions(actions.add_parser)
        for action in actions.choices.values():
            formats = ("table", "json", "quiet", "markdown")
            action.add_argument("--format", type=str.lower, choices=formats, help="quiet: only ids")
    flags = parser.parse_args(argv)
    if not (path := os.environ.get(flags.variable)):
        raise UsageError("This works inside a loop, and no loop is running here.")
    print(flags.obey(flags, path))
    return 0
