"""An editor as slash commands see it: line mode, whose lines go into the chat."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from engine.errors import TillerError
from engine.prompt.marks import plain
from engine.protocol.views import Report
from engine.text import printable
from tui.commands.client import SessionClient
from tui.commands.menus import Menu
from tui.headless.acp import content
from tui.headless.acp.asking import Asking
from tui.line.frontend import LineFrontend

# The others change the session under the editor, or need a terminal.
COMMANDS = (
    *("model", "mode", "plan", "thinking", "rewind", "retry", "continue", "compact", "context"),
    *("btw", "review", "init", "loop", "agents", "jobs", "mcp", "rename", "export", "status"),
    *("cost", "config", "permissions", "every"),
)
_NEEDS_TERMINAL = "That needs a terminal. `tiller attach` opens this session in one."


class EditorClient(SessionClient):
    """An editor may always send, and leaves the input and the draft to a terminal."""

    role = "owner"


class EditorConsole:
    dumb, draft = True, ""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def write(self, text: str) -> None:
        self._say(printable(text).strip("\n"))

    def give_back(self, text: str) -> None:
        self._say(f"Not sent:\n{content.fenced(plain(text))}")

    def set_draft(self, text: str) -> None:
        self.give_back(text)

    async def read(
        self, label: str, *, message: str = "", secret: bool = False, unprompted: bool = False
    ) -> str | None:
        raise TillerError(_NEEDS_TERMINAL)

    @asynccontextmanager
    async def handed_over(self) -> AsyncIterator[None]:
        raise TillerError(_NEEDS_TERMINAL)
        yield


class EditorFrontend(LineFrontend):
    def __init__(
        self,
        session: SessionClient,
        say: Callable[[str], None],
        asking: Asking,
        quit: Callable[[], None],
    ) -> None:
        super().__init__(session, EditorConsole(say), session.link.config, quit)
        self._asking = asking

    async def pick(self, menu: Menu) -> str | None:
        return await self._asking.menu(menu)

    def show_report(self, report: Report) -> None:
        self.say(content.fenced(str(report)))
