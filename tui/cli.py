"""The `tiller` command. Each front end is imported only once it is chosen."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from importlib import import_module

from engine.errors import UsageError
from tui.options import SUBCOMMANDS, chat_parser

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130

FrontEnd = Callable[..., int]


def main(argv: list[str]) -> int:
    try:
        status = _run(argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Keep the exit from trying to flush again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        from engine.faults import explain
        from tui.plaintext import printable

        print(f"tiller: {printable(explain(error))}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    return status


def _run(argv: list[str]) -> int:
    if argv and argv[0] in SUBCOMMANDS:
        gc.enable()
        status: int = import_module(f"tui.subcommands.{argv[0]}").main(argv[1:])
        return status
    flags = chat_parser().parse_args(argv)
    if flags.one_shot is not None:
        from tui.one_shot import run_one_shot

        return run_one_shot(flags)
    if flags.output_format:
        raise UsageError("--output-format is for -p. Add -p TEXT, or leave it out.")
    if flags.plain or os.environ.get("TERM") == "dumb":
        return _chat(flags, _line_mode)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            "The chat needs a terminal. For pipes and scripts, use -p TEXT or --plain."
        )
    from tui.terminal.modes import early_raw_mode

    with early_raw_mode():
        return _chat(flags, _full_screen)


def _chat(flags: Namespace, front_end: Callable[[], FrontEnd]) -> int:
    from engine.protocol.views import ClientMeta
    from engine.session.opening import open_session
    from tui.launching import launch_from

    actor = open_session(launch_from(flags, interactive=True))
    return front_end()(
        actor.link(ClientMeta("chat" if flags.plain else "tui")),
        actor.session.workspace.config,
        prompt=" ".join(flags.prompt) or None,
        pick_session=flags.resume == "",
        fork=flags.fork,
    )


def _line_mode() -> FrontEnd:
    from tui.line.main import run_line

    return run_line


def _full_screen() -> FrontEnd:
    from tui.app.main import run_chat

    return run_chat
