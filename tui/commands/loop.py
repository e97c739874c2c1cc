"""`/loop`: start a loop, or look into the one that this session has."""

from engine.errors import TillerError
from engine.prompt.marks import as_text
from engine.protocol import commands as c
from engine.protocol.loop import FileDiff, IterationReport, IterationRow, LoopOptions, LoopView
from engine.protocol.queries import IterationChangesQuery, IterationsQuery, ViewQuery
from engine.protocol.views import View
from tui.commands import loop_wording, models, wording
from tui.commands.frontend import Frontend, confirm
from tui.commands.menus import Choice, Menu
from tui.plaintext import one_line


async def loop(ui: Frontend, line: str) -> None:
    if line:
        await _start(ui, line)
    elif view := ui.session.conversation.loop:
        await _manage(ui, view)
    else:
        await _offer_start(ui)


async def _start(ui: Frontend, line: str) -> None:
    """If no loop comes of it, the line goes back to the prompt."""
    from tui.commands.loop_line import parse

    session = ui.session
    before = session.conversation.loop
    try:
        command = parse(line, session.conversation.cwd)
        if before and before.running:
            stop = ui.keymap.label("cancel")
            raise TillerError(f"A loop is running. Type to steer it, or stop it with {stop}.")
        if not command.options.backend:
            await models.first_run(ui)
        session.send(command)
        await session.query(ViewQuery(), View)  # answered after the command
    finally:
        if session.conversation.loop == before:
            ui.give_back(f"/loop {as_text(line)}")


async def _offer_start(ui: Frontend) -> None:
    ways = [
        Choice("/loop ", "Work on a goal", "with this folder's hats, if it has any"),
        Choice("/loop --preset build ", "Plan, build and review"),
        Choice("/loop --preset fix ", "Fix until the tests pass"),
        Choice("file", "Take the goal from PROMPT.md"),
    ]
    intro = "It works in iterations, each with a fresh context, until the goal is met."
    if (way := await ui.pick(Menu("Start a loop", ways, intro))) == "file":
        ui.session.send(c.StartLoop())
    elif way:
        ui.give_back(way)


async def _manage(ui: Frontend, view: LoopView) -> None:
    ways = [Choice("open", "Open an iteration", "its transcript and changes, or roll it back")]
    if len(view.hats) > 1 and (view.running or view.can_continue):
        ways.append(Choice("hat", "Choose the next hat", loop_wording.next_hat(view)))
    more, words = _more_budget(view)
    if view.can_continue:
        ways.append(Choice("continue", "Go on", words))
    ways.append(Choice("stop", "Stop it") if view.running else Choice("new", "Start another loop"))
    state = view.outcome.message if view.outcome else loop_wording.budget(view)
    match await ui.pick(Menu(f"Loop: {one_line(view.title)}", ways, one_line(state, 300))):
        case "open":
            await _pick_iteration(ui, view)
        case "hat":
            await _choose_hat(ui, view)
        case "continue":
            ui.session.send(c.ContinueLoop(more))
        case "stop":
            ui.session.send(c.Cancel())
        case "new":
            await _offer_start(ui)


def _more_budget(view: LoopView) -> tuple[LoopOptions, str]:
    """A limit that is used up would stop it again at once, so that is doubled."""
    unfinished = bool(view.iterations) and view.iterations[-1].status == "interrupted"
    count = 2 * view.iteration if view.iteration - unfinished >= view.max_iterations else None
    taken = view.elapsed_ms / 1000
    seconds = 2 * taken if taken >= view.max_runtime_seconds else None
    cost = 2 * view.cost if view.cost and view.cost >= (view.max_cost_usd or 1e18) else None
    limits = wording.facts(
        wording.plural(count, "iteration") if count else "",
        wording.duration(seconds) if seconds else "",
        wording.dollars(cost),
    )
    options = LoopOptions(max_iterations=count, max_runtime_seconds=seconds, max_cost_usd=cost)
    return options, limits and f"up to {limits} in all"


async def _choose_hat(ui: Frontend, view: LoopView) -> None:
    hats = [
        Choice(hat.id, one_line(hat.name), one_line(hat.description), hat.id == view.next_hat)
        for hat in view.hats
    ]
    if picked := await ui.pick(Menu("Which hat goes next?", hats)):
        ui.session.send(c.ChooseHat(picked))


async def _pick_iteration(ui: Frontend, view: LoopView) -> None:
    reports = await ui.session.query(IterationsQuery(), list[IterationReport])
    rows = {str(each.row.number): each.row for each in reversed(reports)}

    def choice(key: str, row: IterationRow) -> Choice:
        spent = loop_wording.spent(row, ui.session.conversation)
        detail = wording.facts(spent, loop_wording.doing(row, view))
        return Choice(key, loop_wording.label(row), detail)

    choices = [choice(key, row) for key, row in rows.items()]
    if picked := await ui.pick(Menu("Open which iteration?", choices, searchable=True)):
        await open_iteration(ui, rows[picked])


async def open_iteration(ui: Frontend, row: IterationRow) -> None:
    title = one_line(f"Iteration {row.number}: {row.hat_name}")
    ways = [
        Choice("transcript", "Read its transcript"),
        Choice("changes", "See its file changes"),
        Choice("back", "Roll it back", "with those after it"),
    ]
    intro = wording.facts(one_line(row.backend), loop_wording.spent(row, ui.session.conversation))
    match await ui.pick(Menu(title, ways, intro)):
        case "transcript":
            await ui.show_child(title, row.session_id)
        case "changes":
            changes = await ui.session.query(IterationChangesQuery(row.number), list[FileDiff])
            if diff := "".join(each.diff for each in changes):
                await ui.show_diff(diff)
            else:
                ui.say(f"Iteration {row.number} changed no file.")
        case "back":
            await _roll_back(ui, row.number)


async def _roll_back(ui: Frontend, number: int) -> None:

    if await confirm(
        ui,
        f"Put the files back as they were before iteration {number}?",
        "Files that you have edited since are left alone. /rewind undo takes it back.",
        yes="Stop the loop and roll back" if ui.session.looping else "Roll back",
    ):
        if ui.session.looping:
            ui.session.send(c.Cancel())
            await ui.session.turn_finished()
        ui.session.send(c.RollBackIteration(number))
