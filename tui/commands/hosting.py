"""Sessions that outlive the terminal, or are shown in several."""

from engine.errors import TillerError
from engine.protocol.commands import KeepWarm
from tui.commands.frontend import Frontend


async def take_over(ui: Frontend, _: str) -> None:
    if ui.session.role == "owner":
        ui.say("This terminal has the input already.")
    else:
        ui.session.link.take_over()


async def keep_warm(ui: Frontend, switch: str) -> None:
    if switch.lower() in ("on", "off"):
        ui.session.send(KeepWarm(switch.lower() == "on"))
    elif switch:
        raise TillerError("Use /keep-warm on or /keep-warm off.")
    elif ui.session.conversation.keep_warm:
        ui.say("This session is kept warm. /keep-warm off lets it park.")
    else:
        ui.say("This session parks when idle with no terminal. /keep-warm on prevents that.")


async def board(ui: Frontend, query: str) -> None:
    from tui.commands.board import show

    await show(ui, query)


async def inbox(ui: Frontend, _: str) -> None:
    from tui.commands.inbox import open_next

    await open_next(ui)


async def worktree(ui: Frontend, argument: str) -> None:
    from tui.commands.worktrees import run

    await run(ui, argument)
