"""`tiller run` on a terminal: the chat, with a loop under way."""

from argparse import Namespace

from engine.config.load import load_config
from engine.host.chat import ChatLink
from engine.log import files
from engine.log.replay import Lineage
from engine.loop.spec import make_spec
from engine.loop.worktree import enter_worktree
from engine.protocol.commands import ContinueLoop, StartLoop
from engine.protocol.views import ClientMeta
from tui.cli import show
from tui.launching import current_folder, link_from


def run_watched(flags: Namespace, command: StartLoop | ContinueLoop) -> int:
    """However long the chat goes on afterwards, the exit status is the loop's."""
    session_id = ""

    def connect() -> ChatLink:
        nonlocal session_id
        if isinstance(command, StartLoop):  # A mistake is told before the screen is taken over.
            here = current_folder()
            folder = enter_worktree(here, flags.worktree) if flags.worktree else here
            make_spec(folder, command.options, load_config().loop, trusted=flags.trust)
        link = link_from(flags, ClientMeta("chat" if flags.plain else "tui"), "mirror", [command])
        session_id = link.session_id
        return link

    return show(connect, plain=flags.plain) or _status(session_id)


def _status(session_id: str) -> int:
    loop = Lineage(session_id).replay().loop if files.log_path(session_id).is_file() else None
    if not loop:
        return 2  # It was refused.
    return loop.outcome.exit_status if loop.outcome else 0  # It goes on in the host.
