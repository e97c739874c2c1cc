"""`tiller run` on a terminal: the chat, with a loop under way."""

from argparse import Namespace

from engine.config.load import load_config
from engine.errors import UsageError
from engine.log import files
from engine.log.replay import Lineage
from engine.loop.routing import backend_for
from engine.loop.spec import make_spec
from engine.protocol.commands import ContinueLoop, StartLoop
from engine.protocol.loop import SESSION_MODEL, LoopOptions
from engine.protocol.settings import Settings
from engine.protocol.views import ClientMeta
from engine.session.launch import Launch
from engine.session.parts.models import initial_model
from engine.worktrees.making import enter_worktree
from tui.cli import BAD_USAGE, show
from tui.launching import Start, current_folder
from tui.options import Opening


def run_watched(flags: Namespace, command: StartLoop | ContinueLoop) -> int:
    """However long the chat goes on afterwards, the exit status is the loop's."""
    if isinstance(command, StartLoop):
        _check(flags, command.options)
    link = Start(flags).link(ClientMeta("chat" if flags.plain else "tui"), "mirror", [command])
    return show(lambda: link, Opening(), plain=flags.plain) or _status(link.first_session_id)


def _check(flags: Namespace, options: LoopOptions) -> None:
    """A mistake is told before the screen is taken over."""
    here, config = current_folder(), load_config()
    folder = enter_worktree(here, flags.worktree, trust=flags.trust) if flags.worktree else here
    spec, _ = make_spec(folder, options, config.loop, trusted=flags.trust)
    needs_model = any(backend_for(spec, hat)[0] == SESSION_MODEL for hat in spec.hats)
    if needs_model and not initial_model(Launch(model=flags.model), Settings(), config).model:
        raise UsageError("The loop has no model. Give --model, or run `tiller` to choose one.")


def _status(session_id: str) -> int:
    loop = Lineage(session_id).replay().loop if files.log_path(session_id).is_file() else None
    if not loop:
        return BAD_USAGE  # It was refused.
    return loop.outcome.exit_status if loop.outcome else 0  # It goes on in the host.
