"""Looking in on subagents."""

from engine.protocol.views import SubagentRow
from tui.commands import wording
from tui.commands.frontend import Frontend
from tui.commands.menus import Choice, Menu
from tui.plaintext import one_line


def name(row: SubagentRow) -> str:
    return one_line(f"{row.name}: {row.task}")


def doing(row: SubagentRow) -> str:
    return one_line(row.activity or row.status, 60)


def spent(row: SubagentRow) -> str:
    tokens = f"{wording.tokens(row.tokens)} tokens" if row.tokens else ""
    return wording.facts(wording.duration(row.seconds), tokens, wording.dollars(row.cost))


async def agents(ui: Frontend, _: str) -> None:
    if not ui.session.subagents:
        return ui.say("No subagent has run since this session was opened.")

    async def load() -> list[Choice]:
        return [
            Choice(row.handle_id, name(row), wording.facts(doing(row), spent(row)))
            for row in reversed(ui.session.subagents)
        ]

    picked = await ui.pick(Menu("Open which subagent?", load=load, live=True))
    if row := next((row for row in ui.session.subagents if row.handle_id == picked), None):
        await ui.show_child(name(row), row.handle_id)
