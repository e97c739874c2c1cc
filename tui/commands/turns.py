"""Commands that set the model to work, or change what it may do."""

from engine.errors import TillerError
from engine.protocol.commands import Compact, FollowUp, SetMode
from engine.protocol.items import Mode, parse_mode
from tui.commands.frontend import Frontend, message_in
from tui.commands.menus import Choice, Menu

MODE_SUMMARIES: dict[Mode, str] = {
    "sandbox": "runs edits and confined commands, asks to go further",
    "ask": "asks before edits and commands",
    "edit": "edits this folder freely, asks before commands",
    "plan": "only reads, then proposes a plan",
    "dontask": "refuses whatever would ask",
    "bypass": "runs edits and commands unasked",
}

_INIT = (
    "Study this project and write an AGENTS.md for someone new to it, or improve the one it has: "
    "how to build, test and lint, how the code is laid out, and conventions that the code alone "
    "does not show. Keep it short, and include only what you have checked."
)
_REVIEW = (
    "Review {subject}. Read the code around each change. Report bugs, security problems and "
    "missing tests, worst first, each with its file and line. Change nothing."
)


async def mode(ui: Frontend, name: str) -> None:
    if not name:
        view = ui.session.conversation.view
        rows = [Choice(key, key, text, key == view.mode) for key, text in MODE_SUMMARIES.items()]
        if not (name := await ui.pick(Menu("Permission mode", rows)) or ""):
            return
    if not (chosen := parse_mode(name)):
        raise TillerError(f"There is no mode {name}. Choose from {', '.join(MODE_SUMMARIES)}.")
    ui.session.send(SetMode(chosen))
    ui.say(f"In {chosen} mode, Tiller {MODE_SUMMARIES[chosen]}.")


async def plan(ui: Frontend, task: str) -> None:
    await mode(ui, "plan")
    if task:
        ui.session.send(FollowUp(*message_in(task, ui)))


async def init(ui: Frontend, wishes: str) -> None:
    text, files = message_in(wishes, ui)
    ui.session.send(FollowUp(f"{_INIT} {text}".strip(), files))


async def review(ui: Frontend, subject: str) -> None:
    text, files = message_in(subject, ui)
    ui.session.send(FollowUp(_REVIEW.format(subject=text or "the uncommitted changes"), files))


def compact(ui: Frontend, focus: str) -> None:
    ui.session.send(Compact(focus or None))
