"""Fetches the part of the transcript that came before its first page, and lets it go again."""

import asyncio

from engine.protocol.queries import DisplayTailQuery
from engine.protocol.views import TranscriptPage
from tui.commands.client import SessionClient
from tui.transcript.widget import Transcript

_PAGE = 200
_KEPT = 120


class Scrollback:
    def __init__(self, session: SessionClient, transcript: Transcript) -> None:
        self._session, self._transcript = session, transcript
        self._loading = asyncio.Lock()

    async def load_page(self) -> bool:
        """False if there was nothing earlier."""
        transcript = self._transcript
        async with self._loading:
            if not (before := transcript.earlier):
                return False
            page = await self._session.query(DisplayTailQuery(_PAGE, before), TranscriptPage)
            if transcript.earlier == before:  # or else it is another transcript by now
                transcript.prepend(page)
            return bool(page.entries)

    def shed(self) -> None:
        if not self._loading.locked():
            self._transcript.shed(_KEPT)

    async def load_all(self) -> None:
        while await self.load_page():
            pass

    async def to_top(self) -> None:
        await self.load_all()
        self._transcript.to_top()
