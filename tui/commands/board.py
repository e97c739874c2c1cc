"""`/sessions`: the live sessions, starting one in the background, and reviewing what it did."""

import asyncio
from pathlib import Path

from engine.errors import TillerError
from engine.host import finding, visiting
from engine.protocol.commands import Submit
from engine.protocol.views import Status
from engine.worktrees import making, places
from tui.chat.others import ENDED, headline, marked, state_of, title_of
from tui.commands import sessions, wording, worktrees
from tui.commands.frontend import Frontend, message_in
from tui.commands.menus import Choice, Menu
from tui.plaintext import one_line

_EARLIER, _TASK = "earlier", "task"


async def show(ui: Frontend, query: str) -> None:
    link = ui.session.link
    if query:
        return await ui.session.go(await finding.resolve(query, Path(ui.session.conversation.cwd)))
    live: dict[str, Status] = {}

    async def load() -> list[Choice]:
        found = await link.board()
        live.update({each.session: each for each in found})
        rows = [_row(ui, status) for status in reversed(found)]
        task = Choice(_TASK, "Start a task in the background…")
        return [*rows, task, Choice(_EARLIER, "An earlier session…")]

    intro = "One that is at work goes on when you leave it."
    picked = await ui.pick(Menu("Live sessions", intro=intro, load=load, live=True))
    if picked == _TASK:
        return await _start_task(ui)
    if picked == _EARLIER:
        picked = await sessions.pick_session(ui)
    if picked in live and state_of(live[picked]) in ENDED:
        await finished(ui, live[picked])
    elif picked:
        await ui.session.go(picked)


async def finished(ui: Frontend, status: Status) -> None:
    choices = [Choice("review", "Review its changes"), Choice("go", "Switch to it")]
    place = wording.elsewhere(status.cwd, ui.session.conversation.cwd)
    intro = wording.facts(status.branch, place, wording.dollars(status.cost))
    if status.failure:
        choices, intro = choices[::-1], f"{intro}\n{one_line(status.failure, 300)}"
    match await ui.pick(Menu(headline(status), choices, intro)):
        case "review":
            await worktrees.review(ui, status.session, Path(status.cwd))
        case "go":
            await ui.session.go(status.session)


def _row(ui: Frontend, status: Status) -> Choice:
    here = ui.session.conversation
    current = status.session == here.session_id
    detail = wording.facts(
        marked(status),
        status.branch,
        wording.plural(status.jobs, "job") * bool(status.jobs),
        wording.dollars(status.cost),
        "in another terminal" if status.attached > current else "",
        wording.elsewhere(status.cwd, here.cwd),
    )
    return Choice(status.session, title_of(status, 36), detail, current)


async def _start_task(ui: Frontend) -> None:
    if not ui.session.conversation.view.model:
        raise TillerError("A task needs a model. Choose one with /model.")
    menu = Menu(
        "Start a task in the background",
        intro="It has this session's model and mode, and its asks come to your inbox.",
        searchable=True,
        placeholder="What should it do?",
        empty="",
        free_text=lambda text: Choice(text, text) if text else None,
    )
    if not (task := await ui.pick(menu)):
        return
    try:
        if not (folder := await _folder_for(ui, task)):
            return ui.give_back(task)
        message = Submit(*message_in(task, ui))
        await visiting.set_to_work(await ui.session.link.launch_in(folder, ui.session), message)
    except BaseException:
        ui.give_back(task)
        raise
    tree = folder != Path(ui.session.conversation.cwd) and places.tree_of(folder)
    where = f"in the worktree {tree.name}" if tree else "in this folder"
    ui.say(f"Started {where}. The status line says when it needs you, or is done.")


async def _folder_for(ui: Frontend, task: str) -> Path | None:
    here = Path(ui.session.conversation.cwd)
    try:
        name = await asyncio.to_thread(making.name_for, task, here)
    except TillerError:  # There is no repository, and so no choice.
        return here
    choices = [
        Choice("tree", f"In a new worktree, {name}", "from the last commit"),
        Choice("here", "In this folder", "on the files that you work on"),
    ]
    picked = await ui.pick(Menu("Where should it work?", choices))
    return await worktrees.make(ui, name) if picked == "tree" else here if picked else None
