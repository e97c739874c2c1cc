"""Commands that the session answers itself."""

from collections.abc import Sequence
from pathlib import Path

from engine.errors import TillerError
from engine.protocol.queries import ContextReportQuery
from engine.protocol.settings import ReloadPrompt
from engine.protocol.views import ContextReport
from tui.commands import wording
from tui.commands.frontend import Frontend, in_engine, listed, message_in
from tui.commands.menus import Choice, Menu


async def aside(ui: Frontend, question: str) -> None:
    await in_engine(ui, "btw", *message_in(question, ui))


async def context(ui: Frontend, _: str) -> None:
    await ui.show_context(await ui.session.query(ContextReportQuery(), ContextReport))


async def memory(ui: Frontend, _: str) -> None:
    paths = await listed(ui, "memory", "paths")
    rows = [Choice(path, wording.folder(path)) for path in paths]
    notes, used = await _notes(ui)
    rows.append(Choice(notes, "The model's own notes on this repository", used))
    menu = Menu("Edit which instructions?", rows, intro="The model reads them in every session.")
    if picked := await ui.pick(menu):
        await ui.edit_file(Path(picked))
        await ui.session.set(ReloadPrompt())
        if picked == notes:
            ui.say(f"Notes: {(await _notes(ui))[1]}.")
        else:
            await in_engine(ui, "memory", "")


async def _notes(ui: Frontend) -> Sequence[str]:
    """Their file, and how full that is."""
    if not (report := (await ui.session.run("memory", "notes")).report) or not report.rows:
        raise TillerError("That session's Tiller keeps no notes. `tiller host reload` renews it.")
    return report.rows[0]
