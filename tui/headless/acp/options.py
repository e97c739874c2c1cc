"""What an editor can set in a session, and the commands that it may offer."""

from engine.errors import TillerError
from engine.protocol import commands as c
from engine.protocol.items import MODES
from engine.protocol.queries import ModelsQuery
from engine.protocol.settings import REASONING_LEVELS, ModelSetting
from engine.protocol.views import ModelChoice
from tui.commands.client import SessionClient
from tui.commands.extras import extra_commands
from tui.commands.table import BY_NAME
from tui.headless.acp.content import Json
from tui.headless.acp.frontend import COMMANDS


class Options:
    def __init__(self, session: SessionClient) -> None:
        self.learnt = False
        self._session = session
        self._models: list[str] = []

    async def learn(self) -> None:
        choices = await self._session.query(ModelsQuery(), list[ModelChoice])
        self._models, self.learnt = [each.name for each in choices if each.ready], True

    def modes(self) -> Json:
        view = self._session.conversation.view
        names = [mode for mode in MODES if mode in view.modes or mode == view.mode]
        listed = [{"id": name, "name": name.capitalize()} for name in names]
        return {"currentModeId": view.mode, "availableModes": listed}

    def settings(self) -> list[Json]:
        view = self._session.conversation.view
        modes = [each["id"] for each in self.modes()["availableModes"]]
        rows = (
            ("mode", "mode", view.mode, modes),
            ("model", "model", view.model, self._models),
            ("thinking", "thought_level", view.reasoning_level, REASONING_LEVELS),
        )
        return [
            {
                "id": id,
                "name": id.capitalize(),
                "type": "select",
                "category": category,
                "currentValue": now,
                "options": [
                    {"value": v, "name": v or "none"} for v in dict.fromkeys((*values, now))
                ],
            }
            for id, category, now, values in rows
        ]

    async def set(self, id: str, value: str) -> None:
        if id == "mode":
            await self._session.do(c.SetMode(value))
        elif id == "model":
            await self._session.set(ModelSetting(value))
        elif id == "thinking":
            await self._session.run("thinking", value)
        else:
            raise TillerError(f"There is no option {id!r}. There are mode, model and thinking.")

    def commands(self) -> list[Json]:
        own = {name: BY_NAME[name] for name in COMMANDS if name in BY_NAME}
        return [
            {"name": name, "description": command.summary}
            | ({"input": {"hint": command.argument}} if command.argument else {})
            for name, command in (own | extra_commands(self._session.catalog)).items()
        ]
