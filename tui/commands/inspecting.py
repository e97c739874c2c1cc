"""Commands that the session answers itself."""

from pathlib import Path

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
    menu = Menu("Edit which instructions?", rows, intro="The model reads them in every session.")
    if picked := await ui.pick(menu):
        await ui.edit_file(Path(picked))
        await ui.session.set(ReloadPrompt())
        await in_engine(ui, "memory", "")
