"""The `tiller` command. Each front end is imported only once it is chosen."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import cache
from importlib import import_module
from io import TextIOWrapper
from typing import TYPE_CHECKING

from engine.errors import UsageError
from tui.options import SUBCOMMANDS, Opening, chat_parser

if TYPE_CHECKING:
    from engine.host.chat import ChatLink
    from engine.protocol.views import TranscriptPage
    from tui.launching import Start

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130


def main(argv: list[str]) -> int:
    if isinstance(sys.stdout, TextIOWrapper):  # its encoding may lack some characters
        sys.stdout.reconfigure(errors="replace")
    on_terminal = sys.stdout.isatty()
    try:
        status = _run(argv)
        if on_terminal and not sys.stdout.isatty():  # Its window has been closed.
            _drop_output()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        _drop_output()
        return FAILED
    except Exception as error:
        from engine.faults import explain
        from tui.plaintext import printable

        print(f"tiller: {printable(explain(error))}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    return status


def _drop_output() -> None:
    """Or each flush, and the one at exit, would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(argv: list[str]) -> int:
    if "run" in argv[2:] and argv[0].startswith("-"):
        from tui.loop.ralph_flags import with_run_first

        argv = with_run_first(argv)
    if argv[:1] == ["emit"]:  # The engine has it, since it runs without the rest of Tiller too.
        return int(import_module("engine.loop.emitting").main(argv[1:]))
    if argv and argv[0] in SUBCOMMANDS:
        module = import_module(f"tui.subcommands.{argv[0]}")
        parser = ArgumentParser(prog=f"tiller {argv[0]}", description=module.__doc__)
        return int(module.main(parser, argv[1:]))
    flags = chat_parser().parse_args(argv)
    if flags.one_shot is not None:
        from tui.headless.one_shot import run_one_shot

        return run_one_shot(flags)
    if flags.output_format:
        raise UsageError("--output-format is for -p. Add -p TEXT, or leave it out.")
    return chat(flags)


def chat(flags: Namespace) -> int:
    """Open the usual screen on the session that the flags name."""

    @cache
    def start() -> "Start":
        from tui.launching import Start

        return Start(flags)

    def connect() -> "ChatLink":
        from engine.protocol.views import ClientMeta

        return start().link(ClientMeta("chat" if flags.plain else "tui"), "mirror")

    if flags.worktree is not None and sys.stdin.isatty():
        start()  # Git may have something to say, or to ask, on the plain terminal.
    stored = flags.latest or flags.resume or flags.fork or flags.worktree is not None
    opening = Opening(
        " ".join(flags.prompt) or None, flags.resume == "", flags.fork, fresh=not stored
    )
    return show(connect, opening, lambda: start().tail() if stored else None, plain=flags.plain)


def show(
    connect: Callable[[], "ChatLink"],
    opening: Opening,
    preview: Callable[[], "TranscriptPage | None"] | None = None,
    *,
    plain: bool,
) -> int:
    """The prompt is drawn first, then the `preview`, and only then does `connect` run."""
    if plain or os.environ.get("TERM") == "dumb":
        from tui.line.main import run_line

        return run_line(connect(), opening)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            "The chat needs a terminal. For pipes and scripts, use -p TEXT or --plain."
        )
    from tui.app.main import run_chat

    return run_chat(connect, opening, preview)
