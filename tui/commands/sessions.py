"""Starting, naming, finding and leaving sessions."""

import asyncio
from collections.abc import Sequence

from engine.errors import TillerError
from engine.protocol.commands import Cancel, NewSession, SetDraft
from engine.protocol.views import SessionRow
from tui.commands import wording
from tui.commands.frontend import Frontend, confirm
from tui.commands.importing import OtherAgents
from tui.commands.menus import Choice, Menu, Preview
from tui.plaintext import one_line


async def new(ui: Frontend, _: str) -> None:
    if ui.session.conversation.queue and ui.session.role == "owner":
        ui.session.send(Cancel())
    # The prompt's text, and what the cancel returns to it, comes along and must not also stay.
    ui.session.send(SetDraft(""))
    ui.session.send(NewSession())


async def find(query: str) -> str:
    from engine.log.lookup import find_session

    return await asyncio.to_thread(find_session, query)


async def resume(
    ui: Frontend, query: str, *, fork: bool = False, listed: Sequence[SessionRow] = ()
) -> None:
    if not (query := query or await pick_session(ui, listed) or ""):
        return
    if ui.session.role != "owner" and not fork:  # only this terminal moves
        return await ui.session.link.switch(await find(query))
    if query == ui.session.conversation.session_id and not fork:
        return
    try:
        await ui.session.resume(query, fork=fork)
    except TillerError as error:
        if fork or error.code != "session_locked":
            raise
        if not await confirm(ui, "That session is in use", str(error), yes="Continue in a fork"):
            return
        await ui.session.resume(query, fork=True)


async def pick_session(ui: Frontend, listed: Sequence[SessionRow] = ()) -> str | None:
    """`listed` is the rough list, if that has been read already."""
    from engine.log.listing import list_sessions, search_sessions

    here, agents = ui.session.conversation, OtherAgents(ui)

    def rows(sessions: Sequence[SessionRow], *, found: bool = False) -> list[Choice]:
        others = [row for row in sessions if row.id != here.session_id]
        others.sort(key=lambda row: row.cwd != here.cwd)
        return [
            _row(row, here.cwd)._replace(excerpt=row.excerpt if found else "") for row in others
        ]

    async def glance() -> list[Choice]:
        return rows(listed or await asyncio.to_thread(list_sessions, roughly=True))

    def listed_exactly() -> list[Choice]:
        from engine.log.index.fulltext import build_ahead

        found = rows(agents.beside(list_sessions()))
        build_ahead()
        return found

    async def load() -> list[Choice]:
        return await asyncio.to_thread(listed_exactly)

    async def search(text: str) -> list[Choice]:
        return await asyncio.to_thread(lambda: rows(search_sessions(text), found=True))

    async def preview(id: str) -> Preview:
        messages = await asyncio.to_thread(agents.messages, id)
        lines = (
            f"{'❯' if role == 'user' else ' '} {one_line(text, 300)}" for role, text in messages
        )
        return Preview("\n".join(lines))

    async def delete(id: str) -> None:
        from engine.deleting import delete_session

        await asyncio.to_thread(delete_session, id)

    return await agents.pick(
        Menu(
            "Resume a session",
            searchable=True,
            empty="No other session found.",
            glance=glance,
            load=load,
            search=search,
            preview=preview,
            delete=delete,
        )
    )


def _row(row: SessionRow, cwd: str) -> Choice:
    detail = wording.facts(
        wording.age(row.updated_at_ms),
        row.branch,
        wording.plural(row.messages, "message") if row.messages else "",
        wording.elsewhere(row.cwd or cwd, cwd),
    )
    return Choice(row.id, row.name or row.title or row.id, detail)
