"""Sessions that outlive the terminal, or are shown in several."""

from engine.errors import TillerError
from engine.protocol.commands import KeepWarm
from engine.protocol.views import Status
from tui.commands import sessions, wording
from tui.commands.frontend import Frontend
from tui.commands.menus import Choice, Menu
from tui.plaintext import one_line

_EARLIER = "earlier"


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
    if query:
        return await ui.session.link.switch(await sessions.find(query))

    async def load() -> list[Choice]:
        rows = [_row(ui, status) for status in reversed(await ui.session.link.board())]
        return [*rows, Choice(_EARLIER, "An earlier session…")]

    intro = "One that is at work goes on when you leave it."
    picked = await ui.pick(Menu("Live sessions", intro=intro, load=load, live=True))
    if picked == _EARLIER:
        picked = await sessions.pick_session(ui)
    if picked:
        await ui.session.link.switch(picked)


def _state(status: Status) -> str:
    if status.pending_prompts:
        return "? waiting for you"
    if status.lifecycle in ("parked", "parking"):
        return "◌ parked"
    return "○ idle" if status.activity == "idle" else "● working"


def _row(ui: Frontend, status: Status) -> Choice:
    here = ui.session.conversation
    current = status.session == here.session_id
    detail = wording.facts(
        _state(status),
        wording.dollars(status.cost),
        "in another terminal" if status.attached > current else "",
        wording.folder(status.cwd) if status.cwd != here.cwd else "",
    )
    return Choice(status.session, one_line(status.title, 50) or "New session", detail, current)
