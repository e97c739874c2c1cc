"""Other agents' sessions in the picker. They join its full list, so its first is no later."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import TillerError
from engine.protocol.views import SessionRow
from tui.commands import wording
from tui.commands.frontend import Frontend
from tui.commands.menus import Choice, Menu

if TYPE_CHECKING:
    from engine.imports.pieces import Found


class OtherAgents:
    def __init__(self, ui: Frontend) -> None:
        self._ui, self._cwd = ui, ui.session.conversation.cwd
        self._found: dict[str, Found] = {}
        self._problems: list[str] = []

    def beside(self, own: Sequence[SessionRow]) -> list[SessionRow]:
        """With this folder's that are not imported, newest first. Blocking."""
        from engine.imports.listing import list_importable

        try:
            listed, self._problems = list_importable(Path(self._cwd), os.environ)
        except TillerError as error:
            listed, self._problems = [], [str(error)]
        rows = list(own)
        for found, title, imported_as in listed:
            if not imported_as:
                self._found[id := f"{found.agent}/{found.id}"] = found
                when = found.updated_at_ms
                rows.append(SessionRow(id=id, cwd=self._cwd, title=title, updated_at_ms=when))
        return sorted(rows, key=lambda row: -row.updated_at_ms)

    def messages(self, id: str) -> list[tuple[str, str]]:
        """For the preview of any row. Blocking."""
        if id not in self._found:
            from engine.log.listing import session_preview

            return session_preview(id)
        from engine.imports.listing import preview

        return preview(self._found[id], os.environ)

    async def pick(self, menu: Menu) -> str | None:
        """The id of a session of Tiller's: another agent's is imported once it is chosen."""

        async def load() -> list[Choice]:
            return [self._labelled(each) for each in await menu.load()] if menu.load else []

        async def delete(id: str) -> None:
            if id in self._found:
                raise TillerError(f"That is {self._agent(id)}'s session. Tiller only reads it.")
            if menu.delete:
                await menu.delete(id)

        picked = await self._ui.pick(replace(menu, load=load, delete=delete))
        for problem in self._problems:
            self._ui.say(problem, "warning")
        if picked is None or picked not in self._found:
            return picked
        self._ui.say(f"Importing from {self._agent(picked)}…")
        return await asyncio.to_thread(_import, self._found[picked])

    def _agent(self, id: str) -> str:
        from engine.imports.agents import AGENTS

        return AGENTS[self._found[id].agent]

    def _labelled(self, choice: Choice) -> Choice:
        if choice.value not in self._found:
            return choice
        return choice._replace(detail=wording.facts(self._agent(choice.value), choice.detail))


def _import(found: "Found") -> str:
    from engine.imports.importing import import_session

    return import_session(found, os.environ).session_id
