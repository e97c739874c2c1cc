"""Fetches the part of the transcript that came before its first page, and lets it go again."""

import asyncio
from typing import TYPE_CHECKING

from engine.protocol.queries import DisplayTailQuery
from engine.protocol.views import TranscriptPage

if TYPE_CHECKING:
    from tui.app.chat import ChatApp

_PAGE = 200
_KEPT = 120


class Scrollback:
    def __init__(self, app: "ChatApp") -> None:
        self._app = app
        self._loading = asyncio.Lock()

    async def load_page(self) -> bool:
        """False if there was nothing earlier."""
        transcript = self._app.transcript
        async with self._loading:
            if not (before := transcript.earlier):
                return False
            page = await self._app.session.query(DisplayTailQuery(_PAGE, before), TranscriptPage)
            if transcript.earlier == before:  # or else it is another transcript by now
                transcript.prepend(page)
            return bool(page.entries)

    def shed(self) -> None:
        if not (self._loading.locked() or self._app.dialogs.current):  # which may be the find bar
            self._app.transcript.shed(_KEPT)

    async def load_all(self) -> None:
        while await self.load_page():
            pass

    async def to_top(self) -> None:
        await self.load_all()
        self._app.transcript.to_top()
