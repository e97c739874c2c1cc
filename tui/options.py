"""The command line's flags."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from engine.version import __version__

if TYPE_CHECKING:
    from engine.protocol.views import SessionRow

SUBCOMMANDS = {
    "sessions": "list stored sessions, or search their text",
    "import": "go on with a session from another agent",
    "export": "write a session as Markdown, HTML or JSONL",
    "attach": "open the screen on a session that is running elsewhere",
    "send": "deliver a message to a session from outside",
    "host": "show, stop or reload the host of background sessions",
    "rpc": "drive a session with JSON lines on stdio",
    "acp": "serve an editor, over the Agent Client Protocol",
    "run": "work on a goal in a loop until it is done",
    "emit": "publish an event from inside a loop",
    "tools": "keep tasks and memories from inside a loop",
    "doctor": "check the set-up, and say how to fix it",
}
_MODES = ("sandbox", "ask", "edit", "plan", "dontask", "bypass")


class Opening(NamedTuple):
    """How the command line asked a chat to begin."""

    prompt: str | None = None
    pick_session: bool = False
    fork: bool = False
    chooses_model: bool = True  # if there is none, with menus
    fresh: bool = False  # The session is a new one.
    sessions: "Sequence[SessionRow]" = ()  # for the picker, until it has the exact list


def _mode(text: str) -> str:
    return "bypass" if text.lower() == "auto" else text.lower()


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return value

    return number


def _folder(text: str) -> Path:
    if not (path := Path(text).expanduser().resolve()).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return path


def add_session_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    which = parser.add_mutually_exclusive_group().add_argument
    which("-c", "--continue", dest="latest", action="store_true", help="this folder's last session")
    which(
        "-r",
        "--resume",
        nargs="?",
        const="",
        metavar="QUERY",
        help="a session by name or id prefix; a picker without QUERY",
    )
    add("--fork", action="store_true", help="with -c or -r: continue in a copy")
    add(
        "-m",
        "--model",
        metavar="PROVIDER/ID",
        help="anthropic/, openai/, openai-chat/, local/, ollama/, openrouter/, gemini/, "
        "or a provider from config",
    )
    add("--base-url", metavar="URL", help="the model's server; ends in /v1")
    add("--mode", type=_mode, choices=_MODES, help="what may run without asking")
    add("--allow", action="append", default=[], metavar="RULE", help="such as 'bash(pytest *)'")
    add("--deny", action="append", default=[], metavar="RULE", help="such as 'read(.env)'")
    add(
        "--add-dir",
        action="append",
        default=[],
        type=_folder,
        metavar="DIR",
        help="treat another folder as part of the workspace",
    )
    add("--append-system-prompt", metavar="TEXT", help="add this to the system prompt")
    add("--trust", action="store_true", help="apply this folder's hooks, servers and rules unasked")
    add(
        "--worktree",
        nargs="?",
        const="",
        metavar="NAME",
        help="work in a git worktree of this repository, on a branch of its own",
    )
    add("--keep-warm", action="store_true", help="never park this session once it is detached")


def chat_parser() -> argparse.ArgumentParser:
    others = "\n".join(f"  tiller {name:10} {job}" for name, job in SUBCOMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="tiller",
        usage="tiller [PROMPT] [options]",
        description="Chat with a model that can read, edit and run things in this folder.",
        epilog=f"other commands:\n{others}\n\n"
        "exit status: 0 done, 1 failed, 2 bad usage, bad config or a limit, 130 interrupted",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("prompt", nargs="*", metavar="PROMPT", help="the first message")
    add_session_flags(parser)
    add("--plain", action="store_true", help="line mode, for screen readers and simple terminals")
    add(
        "-p",
        "--print",
        dest="one_shot",
        nargs="?",
        const="",
        metavar="TEXT",
        help="run one turn with no interface; piped input is appended",
    )
    add(
        "--output-format",
        type=str.lower,
        choices=("text", "json", "stream-json"),
        help="what -p writes to stdout",
    )
    add("--max-turns", type=positive(int), metavar="N", help="stop a turn after N model requests")
    add("--max-cost", type=positive(float), metavar="DOLLARS", help="stop once this is spent")
    add("--version", action="version", version=f"tiller {__version__}")
    return parser
